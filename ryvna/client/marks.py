"""What a receiver must still know after it is killed: its lease, and the messages that it is done with."""

import threading
from collections.abc import Iterable
from pathlib import Path

from . import profile
from .errors import ClientError


class Marks:
    """Every change is on disk before it counts. Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saving = threading.Lock()
        self.lease_id: str | None = None
        self.marked: frozenset[str] = frozenset()
        match profile.load(path, if_damaged=self._damaged):
            case None:
                pass
            case {"lease_id": str() | None as lease_id, "marked": list(marked)} if all(
                isinstance(each, str) for each in marked
            ):
                self.lease_id, self.marked = lease_id, frozenset(marked)
            case _:
                raise self._damaged(path)

    def add(self, message_id: str) -> None:
        with self._saving:
            self._save(self.lease_id, self.marked | {message_id})

    def forget(self, message_ids: Iterable[str]) -> None:
        with self._saving:
            self._save(self.lease_id, self.marked.difference(message_ids))

    def keep_lease(self, lease_id: str) -> None:
        with self._saving:
            self._save(lease_id, self.marked)

    def _save(self, lease_id: str | None, marked: frozenset[str]) -> None:
        if (lease_id, marked) != (self.lease_id, self.marked):
            profile.save(self._path, {"lease_id": lease_id, "marked": sorted(marked)})
            self.lease_id, self.marked = lease_id, marked

    @staticmethod
    def _damaged(path: Path) -> ClientError:
        return ClientError(f"{path} is damaged. Delete it: no message is lost, but some may be shown again.")
