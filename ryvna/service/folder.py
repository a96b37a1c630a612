"""The data folder: one private place for the store, the blobs and the settings.

Whoever has the store open shares a lock on the folder, and whoever replaces the store holds it alone. A restore
prepares everything in a draft, and one rename decides for it. If the moves that follow are cut short, the next
start finishes them.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import filelock

from ryvna_blobs import Blobs
from ryvna_storage import Store, StoreError, StoreMissing, disk

from ..core.catalog import SCHEMA

DRAFT = "unfinished"
_DECIDED = "restoring"
_REPLACED = "replaced"
_SERVER_LOCK = "server.lock"
# `is_served` holds that lock for an instant, which must not keep a server from starting.
_PATIENCE_SECONDS = 1


@contextmanager
def open_store(folder: Path, *, create: bool = False, migrate: bool = False) -> Iterator[Store]:
    if create:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    elif not (folder / "store").exists() and not (folder / _DECIDED).exists():
        raise _no_store(folder)
    with _lock(folder, True, "A restore or compaction is at work on {}. Try again when it has ended."):
        if (folder / _DECIDED).exists():
            raise StoreError(f"A restore into {folder} was cut short. `ryvna serve` finishes it.")
        with Store(folder / "store", SCHEMA, create=create, migrate=migrate) as store:
            yield store


def open_blobs(folder: Path) -> Blobs:
    return Blobs(folder / "blobs")


@contextmanager
def sole_store(folder: Path) -> Iterator[Store]:
    """The store, made or upgraded if need be, under a lock that keeps a second server out."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _without_a_server(folder), open_store(folder, create=True, migrate=True) as store:
        yield store


def is_served(folder: Path) -> bool:
    """What a server notes outlives a crash, but its lock does not. A restore or compaction counts too."""
    try:
        with suppress(FileNotFoundError), disk.locked(folder / _SERVER_LOCK, shared=True, wait=False):
            pass
    except BlockingIOError:
        return True
    return False


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    if os.geteuid() == 0 != folder.stat().st_uid:
        raise StoreError(f"Run this as the owner of {folder}, who could not open a store that root had made.")
    with (
        _without_a_server(folder),
        _lock(folder, False, "Another command is using {}. Try again when it has ended."),
    ):
        yield


def compact(folder: Path) -> tuple[int, int]:
    """The store's size before and after."""
    if not (folder / "store").exists():
        raise _no_store(folder)
    file = folder / "store" / "data.mdb"
    with alone(folder):
        try:
            with Store(file.parent, SCHEMA) as store:
                before = file.stat().st_size
                store.copy_to(folder / DRAFT)
            disk.rename(folder / DRAFT / file.name, file)
        finally:
            shutil.rmtree(folder / DRAFT, ignore_errors=True)
        return before, file.stat().st_size


def swap_in(draft: Path) -> Path | None:
    """Put each thing in the draft in place of its namesake. Returns where those went, if there were any."""
    disk.rename(draft, draft.with_name(_DECIDED))
    return _finish_swap(draft.parent)


def _finish_swap(folder: Path) -> Path | None:
    decided, aside = folder / _DECIDED, None
    replaced = decided / _REPLACED
    for new in [each for each in decided.iterdir() if each != replaced]:
        if (folder / new.name).exists():
            replaced.mkdir(mode=0o700, exist_ok=True)
            disk.rename(folder / new.name, replaced / new.name)
        disk.rename(new, folder / new.name)
    if replaced.exists():
        disk.rename(replaced, aside := folder / f"before-restore-{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%fZ}")
    decided.rmdir()
    disk.sync(folder)
    return aside


@contextmanager
def _without_a_server(folder: Path) -> Iterator[None]:
    """And with whatever an earlier holder left half done cleared up."""
    try:
        lock = filelock.FileLock(folder / _SERVER_LOCK, mode=0o600).acquire(timeout=_PATIENCE_SECONDS)
    except filelock.Timeout:
        raise StoreError(f"A server is already running on {folder}, or a restore or compaction is.") from None
    with lock:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder / DRAFT)
        if (folder / _DECIDED).exists():
            _finish_swap(folder)
        yield


def _lock(folder: Path, shared: bool, if_taken: str) -> ExitStack:
    stack = ExitStack()
    try:
        stack.enter_context(disk.locked(folder, shared=shared, wait=False))
    except BlockingIOError:
        raise StoreError(if_taken.format(folder)) from None
    return stack


def _no_store(folder: Path) -> StoreMissing:
    return StoreMissing(
        f"There is no store in {folder}. Check --data-dir and RYVNA_DATA_DIR, or run `ryvna serve` first."
    )
