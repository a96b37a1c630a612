"""The data folder: one private place for the store, the blobs and the settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from ryvna_blobs import Blobs
from ryvna_storage import Store, StoreError, StoreMissing

from ..core.catalog import SCHEMA


def open_store(folder: Path, *, create: bool = False) -> Store:
    if create:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return Store(folder / "store", SCHEMA, create=create)
    except StoreMissing:
        raise StoreMissing(
            f"There is no store in {folder}. Check --data-dir and RYVNA_DATA_DIR, or run `ryvna serve` first."
        ) from None


def open_blobs(folder: Path) -> Blobs:
    return Blobs(folder / "blobs")


@contextmanager
def sole_store(folder: Path) -> Iterator[Store]:
    """The store, made or upgraded if need be, under a lock that keeps a second server out."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "server.lock", mode=0o600).acquire(blocking=False)
    except filelock.Timeout:
        raise StoreError(f"A server is already running on {folder}.") from None
    with lock, Store(folder / "store", SCHEMA, create=True, migrate=True) as store:
        yield store
