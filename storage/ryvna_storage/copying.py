"""Copying a store record by record. LMDB's own compacting copy crashes on a store with large sets."""

from collections.abc import Iterable, Iterator

import lmdb

_BATCH_BYTES = 1 << 20
# What Python spends on a row, beside its bytes.
_ROW_BYTES = 128

Row = tuple[bytes, bytes]


def copy_records(source: "lmdb.Environment", target: "lmdb.Environment") -> None:
    """Every table as of one moment, whether or not this release knows it."""
    with source.begin() as tx:
        names = [name for name, _ in tx.cursor()]
    tables = {name: source.open_db(name, create=False) for name in names}
    with source.begin() as tx:
        for name, table in tables.items():
            copy, left = target.open_db(name, **table.flags()), tx.stat(table)["entries"]
            for rows in _batches(tx.cursor(table)):
                left -= len(rows)
                with target.begin(write=True) as writing:
                    cursor = writing.cursor(copy)
                    # Appending fills each page, but skips a row that damage has put out of order.
                    if cursor.putmulti(rows, append=True)[1] < len(rows):
                        cursor.putmulti(rows)
            if left:
                raise lmdb.CorruptedError(f"The table {name!r} does not hold as many records as it should")


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += _ROW_BYTES + len(row[0]) + len(row[1])
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
