"""Removing old daily backups, and the blobs that only they needed."""

import shutil
from contextlib import suppress
from pathlib import Path

from ryvna_blobs import Blobs
from ryvna_storage import disk

from ...core.errors import RyvnaError
from . import shelf

DAILY_KEPT = 7


def thin_out(target: Path) -> None:
    dailies, sound = [], []
    for each in shelf.backups_in(target):
        with suppress(RyvnaError):  # One that cannot say what it is stays.
            manifest = shelf.manifest_of(each)
            if manifest.daily:
                dailies.append(each)
                if not manifest.damaged:
                    sound.append(each)
    # While something is damaged, the older backups may hold the last good copy.
    for old in set(dailies) - {*dailies[-DAILY_KEPT:], *sound[-DAILY_KEPT:]}:
        disk.rename(old, target / shelf.DRAFT)
        shutil.rmtree(target / shelf.DRAFT)
    kept = Blobs(target / "blobs")
    unneeded = set(kept.names())
    for each in shelf.backups_in(target):
        with suppress(FileNotFoundError, ValueError):  # With a broken list it cannot be restored anyway.
            unneeded.difference_update(name for name, _ in shelf.blobs_of(each))
    kept.remove(list(unneeded))
