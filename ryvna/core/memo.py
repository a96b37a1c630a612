"""What is worked out from many records of an account, kept in memory until one of them changes.

Each change stores a new random stamp in its own transaction. So a memo is right for whichever snapshot asks, and
whichever process made the change.
"""

import random
from collections.abc import Callable
from typing import Generic, TypeVar

from ryvna_storage import Damaged, Table, Transaction

from .schema import SCHEMA

T = TypeVar("T")

STAMPS: Table[tuple[str, str], int] = SCHEMA.table("memo_stamps", int)


class Memo(Generic[T]):
    def __init__(self, name: str, work_out: Callable[[Transaction, str], T]) -> None:
        self._name, self._work_out = name, work_out
        self._kept: dict[str, tuple[int, T]] = {}

    def outdate(self, tx: Transaction, account_id: str) -> None:
        STAMPS.put(tx, (account_id, self._name), random.getrandbits(63))

    def is_ready(self, tx: Transaction, account_id: str) -> bool:
        return account_id in self._kept and self._kept[account_id][0] == self._stamp(tx, account_id)

    def of(self, tx: Transaction, account_id: str) -> T:
        stamp, kept = self._stamp(tx, account_id), self._kept.get(account_id)
        if kept and kept[0] == stamp:
            return kept[1]
        value = self._work_out(tx, account_id)
        if stamp is not None and not tx.damage:
            self._kept[account_id] = stamp, value
        return value

    def _stamp(self, tx: Transaction, account_id: str) -> int | None:
        try:
            return STAMPS.get(tx, (account_id, self._name))
        except Damaged:
            return None
