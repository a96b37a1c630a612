"""The store as a check reads it: past damaged records, and knowing whose each thing is."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ryvna_storage import Damaged, Key, Table, Transaction

from ..identity.records import ACCOUNTS, CONNECTIONS

V = TypeVar("V")
AnyTable = Table[Any, Any]

UNREADABLE = (Damaged, msgspec.DecodeError, UnicodeError)


class View:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        # None for one whose record is damaged.
        self.accounts = {first_part(key): account for key, account in self.rows(ACCOUNTS)}
        # By the id of an account or a connection, which also name their mailboxes.
        self.owners = {each.id: each.account_id for each in self.intact(CONNECTIONS)}
        self.owners |= {account_id: account_id for account_id in self.accounts}
        going = {name for name, account in self.accounts.items() if account is None or account.erasing}
        self._going = {name for name, owner in self.owners.items() if owner in going}
        # What one job works out once and needs again.
        self.sums: dict[str, Any] = {}

    def rows(self, table: Table[Any, V], prefix: Key = ()) -> Iterator[tuple[bytes, V | None]]:
        return table.audit(self.tx, prefix)

    def intact(self, table: Table[Any, V], prefix: Key = ()) -> Iterator[V]:
        return (record for _, record in self.rows(table, prefix) if record is not None)

    def get(self, table: Table[Any, V], *key: str | int) -> V | None:
        """None too if it is damaged."""
        try:
            return table.get(self.tx, key)
        except UNREADABLE:
            return None

    def is_going(self, name: str) -> bool:
        """Whether it is of an account that is being erased, or may be. Such an account's tables go one by one."""
        return name in self._going


def first_part(key: bytes) -> str:
    return key.partition(b"\0")[0].decode(errors="replace")


def number_in(key: bytes) -> int:
    """Its last part."""
    return int.from_bytes(key[-8:])
