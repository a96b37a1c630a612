"""A table maps tuple keys to msgspec records.

A key is its parts in order: text as UTF-8 and a NUL, a number as eight big-endian bytes. So keys sort as
their tuples do, and the leading parts select a range. A value is MessagePack and then the CRC-32 of the
key and that MessagePack, because LMDB itself would hand back a flipped bit without a word.
"""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
from zlib_ng.zlib_ng import crc32

from .errors import Damaged
from .transaction import Transaction

Key = tuple[str | int, ...]
K = TypeVar("K", bound=Key)
V = TypeVar("V")

# The CRC-32 of any bytes followed by their own little-endian CRC-32.
_INTACT = 0x2144DF1C
# Sorts after every continuation of a key: UTF-8 never has this byte, and no number is that large.
_BEYOND = b"\xff"

_encode = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A stored value. Fields are stored by position: add new ones at the end, with a default."""


def pack(key: Key) -> bytes:
    packed = b""
    for part in key:
        packed += part.encode() + b"\0" if isinstance(part, str) else part.to_bytes(8)
    return packed


class Table(Generic[K, V]):
    def __init__(self, name: str, value_type: Any) -> None:
        self.name = name
        self._decode = msgspec.msgpack.Decoder(value_type).decode

    def get(self, tx: Transaction, key: K) -> V | None:
        packed = pack(key)
        stored = tx.raw.get(packed, None, tx.databases[self.name])
        if stored is None:
            return None
        if crc32(packed + stored) != _INTACT:
            raise Damaged(self.name, packed)
        value: V = self._decode(stored[:-4])
        return value

    def holds(self, tx: Transaction, key: K) -> bool:
        return tx.raw.get(pack(key), None, tx.databases[self.name]) is not None

    def require(self, tx: Transaction, key: K) -> V:
        """The record that another record or an index names, whose absence would be damage."""
        value = self.get(tx, key)
        if value is None:
            raise Damaged(self.name, pack(key))
        return value

    def last_number(self, tx: Transaction, prefix: Key) -> int:
        """The greatest number that follows `prefix` in a key, or 0."""
        start, cursor = pack(prefix), tx.raw.cursor(tx.databases[self.name])
        found = cursor.prev() if cursor.set_range(start + _BEYOND) else cursor.last()
        return int.from_bytes(cursor.key()[-8:]) if found and cursor.key().startswith(start) else 0

    def put(self, tx: Transaction, key: K, value: V) -> None:
        packed, payload = pack(key), _encode(value)
        checksum = crc32(packed + payload).to_bytes(4, "little")
        tx.raw.put(packed, payload + checksum, db=tx.databases[self.name])

    def delete(self, tx: Transaction, key: K) -> bool:
        return tx.raw.delete(pack(key), db=tx.databases[self.name])

    def scan(self, tx: Transaction, prefix: Key = (), after: Key = (), reverse: bool = False) -> Iterator[V]:
        """The records under `prefix`, in key order or its reverse, past those under `prefix + after`."""
        start = pack(prefix)
        resume = start + pack(after)
        cursor = tx.raw.cursor(tx.databases[self.name])
        if reverse:
            found = cursor.prev() if cursor.set_range(resume if after else start + _BEYOND) else cursor.last()
        else:
            found = cursor.set_range(resume + _BEYOND if after else start)
        if not found:
            return
        decode = self._decode
        for key, stored in cursor.iterprev() if reverse else cursor.iternext():
            if not key.startswith(start):
                return
            if crc32(key + stored) != _INTACT:
                tx.pass_over(Damaged(self.name, key))
                continue
            yield decode(stored[:-4])

    def take(self, tx: Transaction, prefix: Key, after: Key, count: int, size: int) -> list[V]:
        """The start of a forward `scan`, a third faster: `count` records, or as many as first exceed `size` bytes."""
        start = pack(prefix)
        cursor = tx.raw.cursor(tx.databases[self.name])
        if not cursor.set_range(start + pack(after) + _BEYOND):
            return []
        payloads = []
        for key, stored in cursor.iternext():
            if size < 0 or not count or not key.startswith(start):
                break
            if crc32(key + stored) != _INTACT:
                tx.pass_over(Damaged(self.name, key))
                continue
            count -= 1
            payloads.append(stored[:-4])
            size -= len(stored)
        return list(map(self._decode, payloads))

    def walk(
        self, tx: Transaction, prefix: Key, resume: bytes, count: int, size: int
    ) -> list[tuple[bytes, V]]:
        """Part of a long job: records with their packed keys, from the one after the packed key `resume`."""
        start, cursor = pack(prefix), tx.raw.cursor(tx.databases[self.name])
        rows: list[tuple[bytes, V]] = []
        for key, stored in cursor.iternext() if cursor.set_range(resume + b"\0" if resume else start) else ():
            if size < 0 or len(rows) == count or not key.startswith(start):
                break
            if crc32(key + stored) != _INTACT:
                tx.pass_over(Damaged(self.name, key))
                continue
            rows.append((key, self._decode(stored[:-4])))
            size -= len(stored)
        return rows

    def audit(self, tx: Transaction, prefix: Key = ()) -> Iterator[tuple[bytes, V | None]]:
        """Each packed key under `prefix`, and its record unless that is damaged."""
        start, cursor = pack(prefix), tx.raw.cursor(tx.databases[self.name])
        for key, stored in cursor.iternext() if cursor.set_range(start) else ():
            if not key.startswith(start):
                return
            try:
                record = self._decode(stored[:-4]) if crc32(key + stored) == _INTACT else None
            except (msgspec.DecodeError, UnicodeError):
                record = None
            yield key, record

    def clear(self, tx: Transaction) -> None:
        tx.raw.drop(tx.databases[self.name], delete=False)

    def delete_where(self, tx: Transaction, goes: Callable[[V], bool]) -> None:
        resume = b""
        while rows := self.walk(tx, (), resume, 1000, 1 << 20):
            for resume, record in rows:
                if goes(record):
                    self.delete_packed(tx, resume)

    def delete_packed(self, tx: Transaction, packed: bytes) -> None:
        tx.raw.delete(packed, db=tx.databases[self.name])

    def first(self, tx: Transaction, prefix: Key = (), after: Key = (), reverse: bool = False) -> V | None:
        return next(self.scan(tx, prefix, after, reverse), None)
