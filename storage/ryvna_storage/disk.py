"""Making changes to folders durable, locking them, and keeping room on their disk."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StoreFull

# Left for reading, acknowledging and deleting, which all write a little.
RESERVE_BYTES = 64 << 20
RESERVE_SHARE = 0.05


def require_room(folder: Path, size: int = 0) -> None:
    """Refuse new content of that size if it would eat into the reserve."""
    total, _, free = shutil.disk_usage(folder)
    if free - size < min(RESERVE_BYTES, total * RESERVE_SHARE):
        raise StoreFull("The disk is nearly full, so new content is refused.")


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    """A file's bytes, or a folder's entries."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def rename(old: Path, new: Path) -> None:
    """After a crash it has happened wholly or not at all, and once this returns it has."""
    old.rename(new)
    for folder in {new.parent, old.parent}:
        sync(folder)


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """A lock that ends with its process. Without `wait`, one that is taken raises BlockingIOError."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
