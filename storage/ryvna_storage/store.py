import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import lmdb

from .errors import StoreError, StoreFull, StoreMissing
from .schema import Schema
from .table import Table
from .transaction import Transaction

# Address space, not disk. Growing the map would invalidate every reader, and a Raspberry Pi has 512 GiB.
MAP_BYTES = 128 << 30
MAX_READERS = 1024
_NEXT_TO_NOTHING_BYTES = 1 << 20

_META: Table[tuple[str], int] = Table("meta", int)
_FORMAT_VERSION = ("format_version",)
_LONE_WRITES = ("lone_writes",)


class Store:
    """An LMDB environment, always fully synced. Several processes may hold one open."""

    def __init__(self, folder: Path, schema: Schema, *, create: bool = False, migrate: bool = False) -> None:
        if not (folder / "data.mdb").exists():
            if not create:
                raise StoreMissing(f"There is no store in {folder}.")
            folder.mkdir(mode=0o700, exist_ok=True)
        try:
            self._env = lmdb.open(
                str(folder),
                map_size=MAP_BYTES,
                max_readers=MAX_READERS,
                max_dbs=len(schema.databases) + 1,
                mode=0o700,
                readahead=False,
                lib_version=0,
            )
        except lmdb.Error as error:
            raise StoreError(f"The store in {folder} cannot be opened: {error}") from error
        try:
            self._env.reader_check()  # frees the slots of processes that were killed
            self._prepare(schema, migrate)
        except BaseException:
            self.close()
            raise
        if create:
            # LMDB syncs its file, but not the folder entries that lead to it.
            _sync_folder(folder)
            _sync_folder(folder.parent)

    def _prepare(self, schema: Schema, migrate: bool) -> None:
        self._databases = {_META.name: self._env.open_db(_META.name.encode())}
        with self.exclusive() as tx:
            found = _META.get(tx, _FORMAT_VERSION)
            version = found or schema.format_version
            if version > schema.format_version:
                raise StoreError(
                    f"The store has format {version}, and this release reads up to format "
                    f"{schema.format_version}. Install a newer release."
                )
            if version < schema.format_version and not migrate:
                raise StoreError(f"The store has the older format {version}. Start the server to upgrade it.")
            for name, flags in schema.databases.items():
                self._databases[name] = self._env.open_db(name.encode(), txn=tx.raw, **flags)
            for migration in schema.migrations[version - 1 :]:
                migration(tx)
            if found != schema.format_version:
                _META.put(tx, _FORMAT_VERSION, schema.format_version)

    def read(self) -> Transaction:
        return Transaction(self._env.begin(), self._databases)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction with a commit of its own, for commands. A server uses a `Writer`."""
        with self.exclusive() as tx:
            yield tx
            _META.put(tx, _LONE_WRITES, (_META.get(tx, _LONE_WRITES) or 0) + 1)

    def lone_writes(self) -> int:
        """How many commits `write` has made. By this a server notices what other processes change."""
        with self.read() as tx:
            return _META.get(tx, _LONE_WRITES) or 0

    @contextmanager
    def exclusive(self) -> Iterator[Transaction]:
        """A write transaction of which nobody is told. If it changes nothing, it writes nothing."""
        try:
            with Transaction(self._env.begin(write=True), self._databases) as tx:
                yield tx
        except lmdb.Error as error:
            raise self.write_failure(error) from error

    def nested(self, parent: Transaction) -> Transaction:
        return Transaction(self._env.begin(parent=parent.raw, write=True), self._databases)

    def write_failure(self, error: lmdb.Error) -> StoreError:
        # LMDB reports a write that was cut short as an I/O error.
        cut_short = (
            error.code == errno.EIO and shutil.disk_usage(self._env.path()).free < _NEXT_TO_NOTHING_BYTES
        )
        if cut_short or isinstance(error, lmdb.MapFullError) or error.code in (errno.ENOSPC, errno.EDQUOT):
            return StoreFull("There is no room left for the store.")
        return StoreError(f"The store could not be written: {error}")

    def close(self) -> None:
        self._env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
