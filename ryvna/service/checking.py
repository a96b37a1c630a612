"""Checking a data folder, beside a server or without one. This blocks."""

import errno
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ryvna_blobs import BlobDamaged, Blobs
from ryvna_storage import Store, disk
from ryvna_storage.pages import damaged_pages

from ..core.checking import naming, survey
from ..core.checking.naming import Problem
from ..core.checking.survey import Progress
from ..core.checking.view import View
from ..core.files.names import BY_NAME
from ..core.files.records import LISTING
from .folder import open_blobs, open_store

MOST_NAMED = 1000


class Checked(msgspec.Struct):
    # What was rebuilt first, by table.
    rebuilt: list[str] = []
    problems: list[Problem] = []
    # Beyond the `MOST_NAMED` of each sort: those that can be rebuilt never crowd out the others.
    unnamed: int = 0


def check(folder: Path, show: Progress, rebuild: bool = False) -> Checked:
    show("Checking pages", 0, 0)
    if pages := damaged_pages(folder / "store"):  # Reading them could kill the process.
        return _listed([], (Problem(f"The store's file is damaged: {each}.") for each in pages))
    with open_store(folder) as store:
        return _listed(
            rebuild_derived(store, show) if rebuild else [], problems(store, open_blobs(folder), show)
        )


def problems(store: Store, blobs: Blobs, show: Progress) -> Iterator[Problem]:
    with ExitStack() as snapshot:
        # Blobs are removed only under this lock, so all that the snapshot names are still there.
        with disk.locked(blobs.folder, shared=True):
            view = View(snapshot.enter_context(store.read()))
            yield from _damaged_blobs(view, blobs, show)
        yield from survey.problems(view, show)


def rebuild_derived(store: Store, show: Progress) -> list[str]:
    """Only what is wrong, and a transaction for each, because a server's writes wait meanwhile."""
    rebuilt: list[str] = []
    for part in survey.shown(survey.PARTS, "Rebuilding", show):
        with store.read() as tx:
            needed = survey.needs_rebuilding(View(tx), part)
        if needed:
            with store.write() as tx:
                part.rebuild(view := View(tx))
                if LISTING.name in part.names:
                    for account_id in view.accounts:
                        BY_NAME.outdate(tx, account_id)
            rebuilt += part.names
    return rebuilt


def _listed(rebuilt: list[str], found: Iterable[Problem]) -> Checked:
    checked, counts = Checked(rebuilt), Counter[bool]()
    for problem in found:
        counts[problem.rebuildable] += 1
        if counts[problem.rebuildable] <= MOST_NAMED:
            checked.problems.append(problem)
        else:
            checked.unnamed += 1
    return checked


def _damaged_blobs(view: View, blobs: Blobs, show: Progress) -> Iterator[Problem]:
    total = sum(1 for _ in survey.blobs(view))
    for done, blob in enumerate(survey.blobs(view)):
        show("Checking uploaded files", done, total)
        if _sha256(blobs, blob) != blob.sha256:
            yield naming.problem(
                view, blob.table, blob.key, f"has missing or damaged bytes in blobs/{blob.name}"
            )


def _sha256(blobs: Blobs, blob: survey.Blob) -> str | None:
    found = hashlib.sha256()
    try:
        for piece in blobs.pieces(blob.name, blob.size):
            found.update(piece)
    except BlobDamaged:
        return None
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return None
    return found.hexdigest()
