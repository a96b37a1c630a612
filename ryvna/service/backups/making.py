"""Making a backup. This blocks for long, so the server has another process do it."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

from ryvna_blobs import Blobs
from ryvna_storage import Store, StoreError, StoreFull, disk

from ... import __version__
from ...core import backups
from ...core.catalog import SCHEMA
from ...core.errors import RyvnaError, invalid
from ...core.files import uploads
from ..folder import open_blobs, open_store
from ..model import model_files
from ..settings import CONFIGURATION
from . import shelf, thinning
from .shelf import Manifest, Progress

_MOST_NAMED = 1000


class Made(msgspec.Struct):
    path: str
    blobs: int = 0
    blobs_copied: int = 0
    problems: list[str] = []


def back_up(data: Path, target: Path, show: Progress, daily: bool = False) -> Made:
    with open_store(data) as store:
        if daily:
            _require_usual(store, target)
        _prepare(data, target)
        with disk.locked(target):
            draft = target / shelf.DRAFT
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(mode=0o700)
            try:
                made = _fill(store, data, draft, show, daily)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            if daily:
                thinning.thin_out(target)
        # A full disk is a good reason for a backup, and does not undo it.
        with suppress(StoreFull), store.write() as tx:
            backups.note(tx, backups.Backup(datetime.now(UTC), made.path, len(made.problems)))
    return made


def _require_usual(store: Store, target: Path) -> None:
    """Nobody watches a daily backup, so it goes only where this store's belong."""
    with store.read() as tx:
        used_before, own = backups.last_in(tx, target) is not None, backups.last_names(tx)
    found = [each.name for each in shelf.backups_in(target)]
    # After a lost disk, the new and empty store would become the newest backup, and push out the others.
    if found and not used_before and own.isdisjoint(found):
        raise StoreError(
            f"{target} holds the backups of another store. Restore from it, or name another folder. "
            "To add to them all the same, run `ryvna backup` with that folder."
        )
    # It would land on the disk that holds the mount point.
    if not target.parent.is_dir() or (used_before and not found):
        gone = "The earlier backups are not in" if used_before else "There is no folder that holds"
        raise StoreError(
            f"{gone} {target}. Is its disk mounted? To start afresh there, run `ryvna backup` with that folder."
        )


def _prepare(data: Path, target: Path) -> None:
    if target.resolve().is_relative_to(data.resolve()) or data.resolve().is_relative_to(target.resolve()):
        raise invalid(
            "A backup needs a folder of its own, apart from the data folder and best on another disk."
        )
    shelf.claim(target)


def _fill(store: Store, data: Path, draft: Path, show: Progress, daily: bool) -> Made:
    now, made, blobs = datetime.now(UTC), Made(""), open_blobs(data)
    # Blobs are removed only under this lock, so all that the copy names are still there.
    with disk.locked(blobs.folder, shared=True):
        show("Copying the store", 0, 0)
        store.copy_to(draft / "store")
        total = _list_blobs(draft, made)
        _copy_blobs(draft, blobs, made, total, show)
    names = [name for name in CONFIGURATION if (data / name).exists()]
    for name in names:
        shelf.copy_privately(data / name, draft / name)
    with suppress(RyvnaError):  # A model that is damaged can be downloaded again.
        model_files.copy_between(data, draft.parent)
    files = {name: shelf.sha256(draft / name) for name in (*names, shelf.STORE_FILE, shelf.BLOB_LIST)}
    made.path = str(shelf.publish(draft, Manifest(__version__, now, daily, files, total, made.problems)))
    return made


def _list_blobs(draft: Path, made: Made) -> int:
    """Returns their size in all."""
    total = 0
    with (
        Store(draft / "store", SCHEMA) as copy,
        copy.read() as tx,
        (draft / shelf.BLOB_LIST).open("w") as lines,
    ):
        made.problems += map(str, islice(SCHEMA.damage(tx), _MOST_NAMED))
        for name, size in uploads.all_blobs(tx):
            lines.write(f"{name} {size}\n")
            total += size
    (draft / "store" / "lock.mdb").unlink()
    return total


def _copy_blobs(draft: Path, blobs: Blobs, made: Made, total: int, show: Progress) -> None:
    """One that is already there is read again, so that a copy which has rotted is replaced."""
    kept, done = Blobs(draft.parent / "blobs"), 0
    kept.discard_partial()
    for name, size in shelf.blobs_of(draft):
        made.blobs += 1
        if not kept.is_intact(name, size):
            made.blobs_copied += 1
            if not kept.take(blobs, name, size):
                made.problems.append(f"The blob {name} is missing or damaged.")
        show("Copying files", done := done + size, total)
