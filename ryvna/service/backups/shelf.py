"""A backup folder: a dated folder for each backup, and beside them the blobs and the model, which all of them share.

A backup gets its date as its name only when it is whole and synced. Nothing here needs links or modes, so any
file system will do.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from ryvna_storage import disk

from ...core.errors import Code, RyvnaError, invalid

# What is being done, how many bytes of it are, and of how many.
Progress = Callable[[str, int, int], None]

CONFIGURATION = ("ryvna.toml", ".mcp.json")
STORE_FILE = "store/data.mdb"
BLOB_LIST = "blobs.txt"
_MANIFEST = "backup.json"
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


def backups_in(shelf: Path) -> list[Path]:
    """Oldest first."""
    return sorted(each for each in shelf.glob("*") if _DATED.fullmatch(each.name))


def chosen(path: Path) -> Path:
    """That backup, or the newest in that folder."""
    if (path / _MANIFEST).exists():
        return path.resolve()
    if found := backups_in(path):
        return found[-1]
    raise invalid(f"There is no backup in {path}.")


def publish(draft: Path, manifest: Manifest) -> Path:
    (draft / _MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    for name in (*manifest.files, _MANIFEST, "."):
        disk.sync(draft / name)
    final = draft.with_name(f"{manifest.made_at:%Y-%m-%dT%H-%M-%S.%fZ}")
    disk.rename(draft, final)
    return final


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
