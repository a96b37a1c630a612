"""A saved sign-in: one JSON file that only its user can read or replace."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from .errors import ClientError


def default_path() -> Path:
    return Path.home() / ".ryvna" / "profile.json"


def load(path: Path) -> dict[str, Any] | None:
    if not os.path.lexists(path):
        return None
    _require_private(path.parent)
    _require_private(path)
    try:
        saved = json.loads(path.read_bytes())
    except ValueError:
        saved = None
    if not isinstance(saved, dict):
        raise damaged(path)
    return saved


def prepare(path: Path) -> None:
    """Make sure that `save` will work, before a one-time secret is spent."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(path.parent)


def save(path: Path, profile: dict[str, Any]) -> None:
    """All of it or none, also across a power cut."""
    import tempfile

    prepare(path)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(profile, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def damaged(path: Path) -> ClientError:
    return ClientError(f"The profile {path} is damaged. Delete it, and connect again.")


def _require_private(path: Path) -> None:
    found = path.lstat()
    if stat.S_ISLNK(found.st_mode):
        raise ClientError(
            f"{path} is a symbolic link, so it may lead anywhere. Put the real thing in its place."
        )
    # Windows keeps permissions in access lists, which are not checked.
    if os.name == "posix":
        if found.st_uid != os.getuid():
            raise ClientError(f"{path} belongs to another user. Use a profile of your own.")
        if found.st_mode & 0o077:
            raise ClientError(f"Other users can use {path}. Run: chmod go-rwx {path}")
