"""A saved sign-in: one JSON file that only its user can read or replace."""

import json
import os
import shlex
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import ClientError


class InUse(ClientError):
    pass


def default_path() -> Path:
    return Path.home() / ".ryvna" / "profile.json"


def damaged(path: Path) -> ClientError:
    return ClientError(f"The profile {path} is damaged. Delete it, and connect again.")


def load(path: Path, if_damaged: Callable[[Path], ClientError] = damaged) -> dict[str, Any] | None:
    if not os.path.lexists(path):
        return None
    _require_private(path.parent)
    _require_private(path)
    try:
        saved = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict):
        raise if_damaged(path)
    return saved


def prepare(path: Path) -> None:
    """Make sure that `save` will work, before a one-time secret is spent."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(path.parent)


def save(path: Path, profile: dict[str, Any]) -> None:
    from ..private_files import write_privately

    prepare(path)
    write_privately(path, json.dumps(profile, indent=2))


@contextmanager
def locked(path: Path, if_in_use: str) -> Iterator[None]:
    """Be the one process that uses a profile. The lock ends with the process."""
    import filelock

    prepare(path)
    try:
        lock = filelock.FileLock(f"{path}.lock", mode=0o600).acquire(blocking=False)
    except filelock.Timeout:
        raise InUse(if_in_use) from None
    with lock:
        yield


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
            usual = default_path().parent
            advice = f"Keep the profile in {usual}, or run" if path.is_dir() and path != usual else "Run"
            raise ClientError(f"Other users can use {path}. {advice}: chmod go-rwx {shlex.quote(str(path))}")
