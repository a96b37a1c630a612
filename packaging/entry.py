"""Where the executable starts, once launcher.sh has unpacked it."""

import fcntl
import os
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from ryvna.cli import main

UNPACKED = re.compile(r"ryvna-[0-9a-f]{16}(\.\w+)?")
KEPT_SECONDS = 24 * 3600


def restore_environment() -> None:
    """Programs that Ryvna starts must not load its libraries. This process has read the path already."""
    for name in list(os.environ):
        if name.startswith("_PYI_") or name == "LD_LIBRARY_PATH":
            del os.environ[name]
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original


def remove_unused_builds(own: Path) -> None:
    """Each process holds a lock on its folder until it ends."""
    with suppress(OSError):
        fcntl.flock(os.open(own, os.O_RDONLY), fcntl.LOCK_SH)
    for other in own.parent.iterdir():
        with suppress(OSError):
            if other != own and UNPACKED.fullmatch(other.name):
                remove_if_unused(other)


def remove_if_unused(folder: Path) -> None:
    if time.time() - folder.stat().st_mtime < KEPT_SECONDS:
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The launcher takes a folder that has its build's name to be whole.
        shutil.rmtree(folder.rename(folder.with_suffix(".old")))
    finally:
        os.close(descriptor)


sys.argv[0] = os.environ.pop("RYVNA_LAUNCHER", sys.argv[0])
restore_environment()
remove_unused_builds(Path(sys.executable).parent)
main()
