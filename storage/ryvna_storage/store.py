import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import lmdb

from . import disk
from .copying import copy_records
from .errors import StoreError, StoreFull, StoreMissing
from .schema import Schema
from .table import Table
from .transaction import Transaction

# Address space, not disk. Growing the map would invalidate every reader, and a Raspberry Pi has 512 GiB.
MAP_BYTES = 128 << 30
MAX_READERS = 1024
MAX_TABLES = 100
FILE = "data.mdb"
_RESTORE = "Bring back a backup with `ryvna restore`."
_NEXT_TO_NOTHING_BYTES = 1 << 20

META: Table[tuple[str], int] = Table("meta", int)
_FORMAT_VERSION = ("format_version",)
_LONE_WRITES = ("lone_writes",)


class Store:
    """An LMDB environment, always fully synced. Several processes may hold one open."""

    def __init__(self, folder: Path, schema: Schema, *, create: bool = False, migrate: bool = False) -> None:
        self.folder = folder
        if not (folder / FILE).exists():
            if not create:
                raise StoreMissing(f"There is no store in {folder}.")
            _create(folder)
        if not (folder / FILE).stat().st_size:  # LMDB would take it for a new one.
            raise StoreError(f"The store in {folder} is cut short: its file is empty. {_RESTORE}")
        self._env = open_environment(folder)
        try:
            _require_whole(self._env, folder)
            self._env.reader_check()  # frees the slots of processes that were killed
            self._prepare(schema, migrate)
        except BaseException:
            self.close()
            raise

    def _prepare(self, schema: Schema, migrate: bool) -> None:
        self._databases = {META.name: self._env.open_db(META.name.encode())}
        with self.read() as tx:
            found = META.get(tx, _FORMAT_VERSION)
        version = found or schema.format_version
        if version > schema.format_version:
            raise StoreError(
                f"The store has format {version}, and this release reads up to format "
                f"{schema.format_version}. Install a newer release."
            )
        if version < schema.format_version:
            if not migrate:
                raise StoreError(f"The store has the older format {version}. Start the server to upgrade it.")
            self._snapshot(self.folder.with_name(f"{self.folder.name}-format-{version}"))
        with self.exclusive() as tx:
            for name, flags in schema.databases.items():
                self._databases[name] = self._env.open_db(name.encode(), txn=tx.raw, **flags)
            for migration in schema.migrations[version - 1 :]:
                migration(tx)
            if found != schema.format_version:
                META.put(tx, _FORMAT_VERSION, schema.format_version)

    def _snapshot(self, target: Path) -> None:
        draft = target.with_name(f"{target.name}.unfinished")
        shutil.rmtree(draft, ignore_errors=True)
        self.copy_to(draft)
        shutil.rmtree(target, ignore_errors=True)
        disk.rename(draft, target)

    def copy_to(self, folder: Path) -> None:
        """A consistent and synced copy without what was deleted. Others may write meanwhile."""
        folder.mkdir(mode=0o700)
        try:
            with _environment(folder, in_use=False) as copy:
                copy_records(self._env, copy)
        except lmdb.Error as error:
            raise StoreError(f"The store could not be copied: {error}") from error
        with suppress(PermissionError):  # Some file systems have no modes.
            (folder / FILE).chmod(0o600)
        disk.sync(folder / FILE)
        disk.sync(folder)

    def read(self) -> Transaction:
        return Transaction(self._env.begin(), self._databases, self.folder)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction with a commit of its own, for commands. A server uses a `Writer`."""
        with self.exclusive() as tx:
            yield tx
            META.put(tx, _LONE_WRITES, (META.get(tx, _LONE_WRITES) or 0) + 1)

    def reader_slots(self, pid: int) -> int:
        """How many of the slots for readers that process holds."""
        return sum(row.split()[:1] == [str(pid)] for row in self._env.readers().splitlines())

    def last_commit(self) -> int:
        """Unlike a read, asking this changes no page of the lock file, which the system would then write out."""
        return self._env.info()["last_txnid"]

    def lone_writes(self) -> int:
        """How many commits `write` has made. By this a server notices what other processes change."""
        with self.read() as tx:
            return META.get(tx, _LONE_WRITES) or 0

    @contextmanager
    def exclusive(self) -> Iterator[Transaction]:
        """A write transaction of which nobody is told. If it changes nothing, it writes nothing."""
        try:
            with Transaction(self._env.begin(write=True), self._databases, self.folder) as tx:
                yield tx
        except lmdb.Error as error:
            raise self.write_failure(error) from error

    def nested(self, parent: Transaction) -> Transaction:
        return Transaction(self._env.begin(parent=parent.raw, write=True), self._databases, self.folder)

    def write_failure(self, error: lmdb.Error) -> StoreError:
        # LMDB reports a write that was cut short as an I/O error.
        cut_short = (
            error.code == errno.EIO and shutil.disk_usage(self._env.path()).free < _NEXT_TO_NOTHING_BYTES
        )
        if cut_short or isinstance(error, lmdb.MapFullError) or error.code in (errno.ENOSPC, errno.EDQUOT):
            return StoreFull("There is no room left for the store.")
        return StoreError(f"The store could not be written: {error}")

    def has_given_up(self) -> bool:
        """Once a commit's last write has failed, LMDB refuses even to read until the store is opened anew."""
        try:
            self._env.begin().abort()
        except lmdb.Error as error:
            return isinstance(error, lmdb.PanicError)
        return False

    def close(self) -> None:
        self._env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _environment(folder: Path, in_use: bool) -> "lmdb.Environment":
    """A copy that nobody uses yet needs no lock, and is synced once when it is whole."""
    return lmdb.open(
        str(folder),
        map_size=MAP_BYTES,
        max_readers=MAX_READERS,
        max_dbs=MAX_TABLES,
        mode=0o700,
        readahead=False,
        lib_version=0,
        lock=in_use,
        sync=in_use,
    )


def open_environment(folder: Path) -> "lmdb.Environment":
    try:
        return _environment(folder, in_use=True)
    except lmdb.Error as error:
        raise StoreError(f"The store in {folder} cannot be opened: {error}. {_RESTORE}") from error


def _create(folder: Path) -> None:
    """Made aside and moved into place, so that a store which is there was once whole."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with TemporaryDirectory(dir=folder) as draft, disk.locked(folder):
        open_environment(Path(draft)).close()
        disk.sync(Path(draft, FILE))
        if not (folder / FILE).exists():
            disk.rename(Path(draft, FILE), folder / FILE)
    disk.sync(folder.parent)


def _require_whole(env: "lmdb.Environment", folder: Path) -> None:
    """Reading past the end of the file would kill the process. Only free pages may rightly lie there."""
    if (env.info()["last_pgno"] + 1) * env.stat()["psize"] > (folder / FILE).stat().st_size:
        from lmdb import verify

        with env.begin(write=True):  # So that nothing changes meanwhile.
            problems = verify.verify(str(folder))  # type: ignore[no-untyped-call]
        if problems:
            raise StoreError(f"The store in {folder} is cut short: {problems[0]}. {_RESTORE}")
