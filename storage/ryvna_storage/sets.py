"""A table that maps each key to a sorted set of values of one size.

LMDB packs such values side by side, so one is added without rewriting the rest and thousands are read in a
call. They carry no checksum: keep here only what can be rebuilt, and trust only the records it leads to.
"""

from collections.abc import Iterable, Iterator

from .schema import Schema
from .transaction import Transaction

Pairs = Iterable[tuple[bytes, bytes]]


class Sets:
    def __init__(self, schema: Schema, name: str, value_bytes: int) -> None:
        schema.declare(name, dupsort=True, dupfixed=True)
        self.name = name
        self.value_bytes = value_bytes

    def add(self, tx: Transaction, pairs: Pairs) -> None:
        tx.raw.cursor(tx.databases[self.name]).putmulti(pairs)

    def remove(self, tx: Transaction, pairs: Pairs) -> None:
        delete, database = tx.raw.delete, tx.databases[self.name]
        for key, value in pairs:
            delete(key, value, database)

    def clear(self, tx: Transaction) -> None:
        tx.raw.drop(tx.databases[self.name], delete=False)

    def missing(self, tx: Transaction, keys: set[bytes]) -> set[bytes]:
        """Those of `keys` that have no value."""
        return keys.difference(tx.raw.cursor(tx.databases[self.name]).getmulti(keys, values=False))

    def values(self, tx: Transaction, keys: Iterable[bytes]) -> list[bytes]:
        """The values of a few small sets."""
        return [value for _, value in tx.raw.cursor(tx.databases[self.name]).getmulti(keys, dupdata=True)]

    def packed(self, tx: Transaction, key: bytes) -> memoryview:
        """A whole set in one buffer: the key and a value, the key and the next value, and so on."""
        cursor = tx.raw.cursor(tx.databases[self.name])
        return cursor.getmulti((key,), dupdata=True, dupfixed_bytes=self.value_bytes, keyfixed=True)

    def descending(self, tx: Transaction, key: bytes, below: bytes) -> Iterator[bytes]:
        """The key's values that sort before `below`, greatest first."""
        cursor = tx.raw.cursor(tx.databases[self.name])
        if (
            cursor.prev_dup()
            if cursor.set_range_dup(key, below)
            else cursor.set_key(key) and cursor.last_dup()
        ):
            yield from cursor.iterprev_dup(keys=False)
