"""Bringing a backup back. It is copied in and checked beside the present data, and only then changes places with it."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ryvna_blobs import Blobs
from ryvna_storage import Store, disk

from ...core import backups
from ...core.catalog import SCHEMA
from ...core.errors import RyvnaError
from .. import folder
from ..model import model_files
from ..settings import CONFIGURATION
from . import shelf
from .shelf import Manifest, Progress


class Restored(msgspec.Struct):
    path: str
    made_at: datetime
    # Where what was in the data folder is now.
    moved_aside: str | None
    problems: list[str]


def restore(
    data: Path, path: Path, keep_access: bool, without_damaged_files: bool, show: Progress
) -> Restored:
    backup = shelf.chosen(path)
    show("Checking the backup", 0, 0)
    manifest = shelf.verified(backup)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with folder.alone(data):
        draft = data / folder.DRAFT
        (draft / "store").mkdir(mode=0o700, parents=True)
        try:
            show("Copying the store", 0, 0)
            _copy_files(backup, draft)
            problems = _copy_blobs(backup, manifest, draft, without_damaged_files, show)
            problems = list(dict.fromkeys(manifest.damaged + problems))
            with Store(draft / "store", SCHEMA, migrate=True) as store, store.exclusive() as tx:
                backups.void_after_restore(tx, datetime.now(UTC), keep_access)
                backups.note(tx, backups.Backup(manifest.made_at, str(backup), len(problems)))
            disk.sync(draft)
            aside = folder.swap_in(draft)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(RyvnaError):  # A model that is damaged can be downloaded again.
            model_files.copy_between(backup.parent, data)
    return Restored(str(backup), manifest.made_at, str(aside) if aside else None, problems)


def _copy_files(backup: Path, draft: Path) -> None:
    for name in (shelf.STORE_FILE, *CONFIGURATION):
        if (backup / name).exists():
            shelf.copy_privately(backup / name, draft / name)
    disk.sync(draft / "store")


def _copy_blobs(backup: Path, manifest: Manifest, draft: Path, lenient: bool, show: Progress) -> list[str]:
    kept, blobs, problems, done = Blobs(backup.parent / "blobs", create=False), Blobs(draft / "blobs"), [], 0
    for name, size in shelf.blobs_of(backup):
        if not blobs.take(kept, name, size):
            problems.append(f"The blob {name} is missing or damaged.")
            if not lenient and problems[-1] not in manifest.damaged:
                error = shelf.damaged(backup, f"The blob {name}")
                raise RyvnaError(error.code, f"{error.message[:-1]}, or --without-damaged-files.")
        show("Copying files", done := done + size, manifest.blob_bytes)
    return problems
