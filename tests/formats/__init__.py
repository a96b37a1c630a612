"""A small data folder of each stored format. `python -m tests.formats.make` adds today's."""

import json
import shutil
from pathlib import Path

HERE = Path(__file__).parent


def copy_of(version, target):
    """Returns what the folder is known to hold."""
    shutil.copytree(HERE / str(version), target)
    target.chmod(0o700)
    return json.loads((target / "known.json").read_text())
