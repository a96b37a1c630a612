"""Checking a data folder. This blocks."""

from pathlib import Path

from ryvna_storage import disk

from ..core.catalog import SCHEMA
from ..core.files import uploads
from .folder import open_blobs, open_store


def check(folder: Path) -> list[str]:
    with (
        open_store(folder) as store,
        disk.locked((blobs := open_blobs(folder)).folder, shared=True),
        store.read() as tx,
    ):
        damaged = (name for name, size in uploads.all_blobs(tx) if not blobs.is_intact(name, size))
        return [
            *map(str, SCHEMA.damage(tx)),
            *(f"The blob {name} is missing or damaged." for name in damaged),
        ]
