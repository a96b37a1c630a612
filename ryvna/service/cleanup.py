"""Really removing things: first the records, then the blobs, and only then their share of the quota."""

from itertools import islice

from ryvna_blobs import Blobs
from ryvna_storage import Store, disk

from ..core import erasure
from ..core.files import removal

BLOBS_PER_STEP = 100


def remove_some_blobs(store: Store, blobs: Blobs, wait: bool = True) -> bool:
    """Whether there were any. This blocks. During a backup it waits, or else raises BlockingIOError."""
    with store.read().tolerate_damage() as tx:
        batch = list(islice(removal.DOOMED.scan(tx), BLOBS_PER_STEP))
    if batch:
        with disk.locked(blobs.folder, wait=wait):
            blobs.remove([doomed.blob for doomed in batch])
        with store.exclusive() as tx:
            for doomed in batch:
                removal.note_removed(tx, doomed)
    return bool(batch)


def finish_erasing(store: Store, blobs: Blobs) -> None:
    """What a server does in the background, for when there may be none. This blocks."""
    job = None
    while True:
        with store.exclusive() as tx:
            job = job or erasure.next_job(tx)
            if job is None:
                break
            job = job if job.step(tx) else None
    while remove_some_blobs(store, blobs):
        pass
