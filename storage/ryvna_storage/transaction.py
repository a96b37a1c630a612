from typing import Any, Self

import lmdb


class Transaction:
    """One LMDB transaction. Begin and end it inside one synchronous function, never across an `await`."""

    __slots__ = ("databases", "raw", "topics")

    def __init__(self, raw: "lmdb.Transaction[bytes]", databases: dict[str, Any]) -> None:
        self.raw = raw
        self.databases = databases
        self.topics: list[str] = []

    @property
    def snapshot(self) -> int:
        """Two readers with the same number see the same data, whichever process wrote it."""
        return self.raw.id()

    def announce(self, topic: str) -> None:
        """Have those who wait on `topic` woken, if and when this transaction commits."""
        self.topics.append(topic)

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
