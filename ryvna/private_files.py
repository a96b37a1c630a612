"""Saving a small file that holds secrets, on the server and on a user's own machine alike."""

import os
import tempfile
from pathlib import Path


def write_privately(path: Path, text: str) -> None:
    """For its owner alone. All of it or none, also across a power cut."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
