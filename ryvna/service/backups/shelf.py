"""A backup folder: a dated folder for each backup, and beside them the blobs and the model, which all of them share.

A backup gets its date as its name only when it is whole and synced. Nothing here needs links or modes, so any
file system will do.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from ryvna_storage import disk

from ...core.errors import Code, RyvnaError, invalid
from ..settings import CONFIGURATION

# What is being done, how many bytes of it are, and of how many.
Progress = Callable[[str, int, int], None]

STORE_FILE = "store/data.mdb"
BLOB_LIST = "blobs.txt"
DRAFT = "unfinished"
_MANIFEST = "backup.json"
_MARK = "ryvna-backups"
_NAME = "%Y-%m-%dT%H-%M-%S.%fZ"
_DATED = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{6}Z")


class Manifest(msgspec.Struct):
    version: str
    made_at: datetime
    # Made by the server itself, which removes the old ones of this kind and no others.
    daily: bool
    # The SHA-256 of each file in the dated folder.
    files: dict[str, str]
    blob_bytes: int
    # What was already damaged in the data folder, and is kept as it was.
    damaged: list[str]


def claim(shelf: Path) -> None:
    """Backups replace and remove things of these names, which therefore must not be someone else's."""
    if (shelf / _MARK).exists() or backups_in(shelf):
        return
    for name in ("store", "blobs", "model", DRAFT):
        if (shelf / name).exists():
            raise invalid(f"{shelf} already holds something named {name}. Name a folder for backups alone.")
    shelf.mkdir(mode=0o700, parents=True, exist_ok=True)
    (shelf / _MARK).touch()
    disk.sync(shelf)
    disk.sync(shelf.parent)


def backups_in(shelf: Path) -> list[Path]:
    """Oldest first."""
    return sorted(each for each in shelf.glob("*") if _DATED.fullmatch(each.name))


def chosen(path: Path) -> Path:
    """That backup, or the newest in that folder."""
    if (path / _MANIFEST).exists():
        return path.resolve()
    if found := backups_in(path):
        return found[-1].resolve()
    raise invalid(f"There is no backup in {path}.")


def publish(draft: Path, manifest: Manifest) -> Path:
    (draft / _MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    for name in (*manifest.files, _MANIFEST, "."):
        disk.sync(draft / name)
    # The names give the order, so they go forwards even when the clock has gone back.
    earlier = [datetime.strptime(f"{each.name}+0000", f"{_NAME}%z") for each in backups_in(draft.parent)]
    moment = max([manifest.made_at, *(each + timedelta(microseconds=1) for each in earlier)])
    final = draft.with_name(moment.strftime(_NAME))
    disk.rename(draft, final)
    return final


def verified(backup: Path) -> Manifest:
    """All but the blobs, which carry their own checksums."""
    manifest = manifest_of(backup)
    present = (name for name in CONFIGURATION if name in manifest.files or (backup / name).exists())
    for name in (STORE_FILE, BLOB_LIST, *present):
        if not (backup / name).is_file() or sha256(backup / name) != manifest.files.get(name):
            raise damaged(backup, name)
    return manifest


def manifest_of(backup: Path) -> Manifest:
    try:
        return msgspec.json.decode((backup / _MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, ValueError):
        raise damaged(backup, _MANIFEST) from None


def blobs_of(backup: Path) -> Iterator[tuple[str, int]]:
    with (backup / BLOB_LIST).open() as lines:
        for name, size in map(str.split, lines):
            yield Path(name).name, int(size)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_privately(source: Path, target: Path) -> None:
    os.close(os.open(target, os.O_WRONLY | os.O_CREAT, 0o600))
    shutil.copyfile(source, target)
    disk.sync(target)


def damaged(backup: Path, name: str) -> RyvnaError:
    return RyvnaError(
        Code.DATA_DAMAGED,
        f"{name} in the backup {backup} is missing or damaged. Nothing was changed. Try an earlier backup.",
    )
