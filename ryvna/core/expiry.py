"""One queue of everything that is to be cleared away at a set time."""

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import Any

from ryvna_storage import Damaged, Record, Table, Transaction

from .ids import microseconds
from .schema import SCHEMA

Clear = Callable[[Transaction, datetime, str], None]


class Due(Record, frozen=True):
    at: datetime
    kind: str
    name: str


QUEUE: Table[tuple[int, str], Due] = SCHEMA.table("expiries", Due)
_KINDS: dict[str, Clear] = {}


class Expiry:
    """A kind of thing that expires. `clear` is given its name, and must cope with it being gone or renewed."""

    def __init__(self, kind: str, clear: Clear) -> None:
        self._kind = kind
        _KINDS[kind] = clear

    @classmethod
    def of_records(cls, kind: str, table: Table[tuple[str], Any]) -> "Expiry":
        """For records that are never renewed, and leave nothing else behind."""

        def clear(tx: Transaction, now: datetime, name: str) -> None:
            table.delete(tx, (name,))

        return cls(kind, clear)

    def schedule(self, tx: Transaction, at: datetime, name: str) -> None:
        QUEUE.put(tx, (microseconds(at), name), Due(at, self._kind, name))


def next_due(tx: Transaction) -> datetime | None:
    first = QUEUE.first(tx)
    return first.at if first else None


def sweep(tx: Transaction, now: datetime, limit: int) -> None:
    for due in list(islice(QUEUE.scan(tx), limit)):
        if due.at > now:
            return
        QUEUE.delete(tx, (microseconds(due.at), due.name))
        try:
            _KINDS[due.kind](tx, now, due.name)
        except Damaged as damaged:
            tx.pass_over(damaged)
