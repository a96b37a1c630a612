import logging
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import lmdb

from .errors import Damaged


@lru_cache(1000)
def _log_once(message: str) -> None:
    logging.getLogger(__package__).error("%s", message)


class Transaction:
    """One LMDB transaction. Begin and end it inside one synchronous function, never across an `await`."""

    __slots__ = ("damage", "databases", "folder", "raw", "topics")

    def __init__(self, raw: "lmdb.Transaction[bytes]", databases: dict[str, Any], folder: Path) -> None:
        self.raw = raw
        self.databases = databases
        self.folder = folder
        self.topics: list[str] = []
        # None unless damage is tolerated.
        self.damage: set[str] | None = None

    @property
    def snapshot(self) -> int:
        """Two readers with the same number see the same data, whichever process wrote it."""
        return self.raw.id()

    def announce(self, topic: str) -> None:
        """Have those who wait on `topic` woken, if and when this transaction commits."""
        self.topics.append(topic)

    def tolerate_damage(self) -> Self:
        """Have scans pass over damaged records, so that one does not hide the rest. Never before counting on a scan."""
        self.damage = set()
        return self

    def pass_over(self, damaged: Damaged) -> None:
        if self.damage is None:
            raise damaged
        self.damage.add(str(damaged))
        _log_once(str(damaged))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        raw = self.raw
        # A finished reader keeps its slot until it is freed, and callers may keep this object while they wait.
        del self.raw
        if error_type is None:
            raw.commit()
        else:
            raw.abort()
