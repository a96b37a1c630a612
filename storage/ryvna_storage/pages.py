"""Damage to LMDB's own pages, found by reading the file before LMDB is asked to follow anything in it."""

from pathlib import Path

from lmdb import verify

from . import disk
from .errors import StoreError
from .store import FILE, open_environment


def damaged_pages(folder: Path) -> list[str]:
    """Others may write meanwhile. Whoever replaces the store locks the folder above it."""
    file = folder / FILE
    if not file.exists():
        return []
    if not file.stat().st_size:  # LMDB would take it for a new one.
        return ["it is empty"]
    try:
        with disk.locked(folder.parent, shared=True), open_environment(folder) as env:
            with env.begin():  # While this reader lasts, no page in use is written over.
                suspect = _verify(file)
            # But a commit may have come between reading the file's size and its root. So look again, with none.
            with env.begin(write=bool(suspect)):
                return suspect and _verify(file)
    except StoreError:
        if found := _verify(file):
            return found
        raise


def _verify(file: Path) -> list[str]:
    try:
        return list(verify.verify(str(file)))  # type: ignore[no-untyped-call]
    except verify.VerifyError as error:
        return [str(error)]
