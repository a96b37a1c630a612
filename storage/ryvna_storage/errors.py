class StoreError(Exception):
    """The store cannot be used. The message says why."""


class StoreMissing(StoreError):
    """The folder holds no store."""


class StoreFull(StoreError):
    """The disk or the map has no room for a write."""


class Damaged(StoreError):
    """A record does not match its checksum, or an index names a record that is not there."""

    def __init__(self, table: str, key: bytes) -> None:
        super().__init__(f"The record {key!r} in the table {table} is damaged.")
