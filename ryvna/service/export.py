"""An account as one ZIP, made a piece at a time.

No transaction is held while a piece is with the reader, so a slow download holds up nothing. Each table is
walked by id, so whatever exists throughout the export is in it exactly once.
"""

import io
import pickle
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime
from typing import IO, Any

import msgspec

from ryvna_blobs import BlobDamaged, Blobs
from ryvna_storage import Damaged, Key, Store, Table, Transaction

from ..core import export
from ..core.errors import Code, RyvnaError
from ..core.files.records import FILES, HISTORY, TEXTS, VERSIONS, File, Version
from ..core.identity.records import ACCOUNTS, Account
from ..filenames import local_name

_PIECE_BYTES = 512 * 1024
_ROWS_AT_ONCE = 200


class _Outbox(io.RawIOBase):
    """Where `zipfile` writes. It cannot seek, so each entry's size follows its bytes."""

    def __init__(self) -> None:
        self.waiting = bytearray()

    def write(self, data: Any) -> int:
        self.waiting += data
        return len(data)

    def drain(self) -> Iterator[bytes]:
        while piece := bytes(self.waiting[: 2 * _PIECE_BYTES]):
            del self.waiting[: len(piece)]
            yield piece


class _Index:
    """Stands in for `ZipFile.filelist`, whose objects would take a kilobyte of memory for each entry."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def append(self, entry: zipfile.ZipInfo) -> None:
        pickle.dump(entry, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


class Export:
    def __init__(self, store: Store, blobs: Blobs, account: Account, now: datetime) -> None:
        self._store, self._blobs, self._account, self._now = store, blobs, account, now
        self.problems: list[str] = []
        self.counts = {"memories": 0, "file_versions": 0}

    def pieces(self) -> Iterator[bytes]:
        """Each step blocks."""
        outbox = _Outbox()
        with tempfile.TemporaryFile() as spill, zipfile.ZipFile(outbox, "w") as archive:
            archive.filelist = _Index(spill)  # type: ignore[assignment]
            for name, moment, size, content in self._entries():
                entry = zipfile.ZipInfo(name, max(moment.timetuple()[:6], (1980, 1, 1, 0, 0, 0)))
                entry.external_attr = 0o600 << 16
                # Uploads are mostly compressed already, and deflating them again would set the pace.
                entry.compress_type = (
                    zipfile.ZIP_STORED if size and size > _PIECE_BYTES else zipfile.ZIP_DEFLATED
                )
                entry.file_size = size or 0
                with archive.open(entry, "w", force_zip64=size is None) as file:
                    for data in content:
                        file.write(data)
                        if len(outbox.waiting) >= _PIECE_BYTES:
                            yield from outbox.drain()
                archive.NameToInfo.clear()
        yield from outbox.drain()

    def _entries(self) -> Iterator[tuple[str, datetime, int | None, Iterable[bytes]]]:
        for memory, trashed in self._rows(*export.memories(self._account)):
            self.counts["memories"] += 1
            page = export.markdown(memory).encode()
            title = local_name((memory.latest.text.title or memory.latest.text.content.strip())[:40])
            yield f"{'trash/' * trashed}memories/{title} {memory.id}.md", memory.latest.at, len(page), [page]
        # Listed as they are written: by a second walk, a file that had changed would have another path.
        with tempfile.TemporaryFile() as listed:
            for file, version in self._versions():
                with ExitStack() as held:
                    content = self._intact(version, held)
                    if self._is_erased(file):
                        continue
                    path = _path(file, version)
                    listed.writelines(_lines([export.version(file, version, path)]))
                    if content is None:
                        self.problems.append(
                            f"The version {version.id} of {version.name!r} is damaged, and was left out."
                        )
                    else:
                        self.counts["file_versions"] += 1
                        yield path, version.created_at, version.size, content
            listed.seek(0)
            yield "files.jsonl", self._now, None, listed
        with self._store.read() as tx:
            lists = export.lists(tx, self._account)
        for name, sources in lists.items():
            yield name, self._now, None, _lines(row for source in sources for row in self._rows(*source))
        manifest = msgspec.json.encode(export.manifest(self._account, self._now, self.counts, self.problems))
        yield "ryvna.json", self._now, None, [msgspec.json.format(manifest)]

    def _rows(
        self, table: Table[Any, Any], prefix: Key, view: Callable[[Transaction, Any], Any]
    ) -> Iterator[Any]:
        resume = b""
        while True:
            with self._store.read().tolerate_damage() as tx:
                self._require_account(tx)
                rows, views = table.walk(tx, prefix, resume, _ROWS_AT_ONCE, _PIECE_BYTES), []
                for _, record in rows:
                    try:
                        views.append(view(tx, record))
                    except Damaged as damaged:
                        tx.pass_over(damaged)
            self.problems += sorted((tx.damage or set()) - set(self.problems))
            if not rows:
                return
            resume = rows[-1][0]
            yield from filter(None, views)

    def _versions(self) -> Iterator[tuple[File, Version]]:
        for file in self._rows(FILES, (self._account.id,), lambda tx, file: file):
            for version in self._rows(HISTORY, (file.id,), lambda tx, each: VERSIONS.require(tx, (each,))):
                yield file, version
                if version.id == file.current_version_id:
                    break

    def _intact(self, version: Version, held: ExitStack) -> Iterable[bytes] | None:
        """Checked beforehand and then held open, since an entry that has begun cannot be taken back."""
        try:
            if version.blob is None:
                with self._store.read() as tx:
                    return [TEXTS.require(tx, (version.id,))]
            blob = held.enter_context(closing(self._blobs.open(version.blob, version.size)))
            for _ in blob:
                pass
        except (BlobDamaged, Damaged):
            return None
        return blob

    def _is_erased(self, file: File) -> bool:
        """Emptying the trash takes this record before any of the bytes."""
        with self._store.read() as tx:
            return not FILES.holds(tx, (file.account_id, file.id))

    def _require_account(self, tx: Transaction) -> None:
        account = ACCOUNTS.get(tx, (self._account.id,))
        if account is None or account.erasing:
            raise RyvnaError(Code.NOT_FOUND, "The account was deleted during the export.")


def _path(file: File, version: Version) -> str:
    """A folder for each file and each old version, so that no two names can collide on any disk."""
    folder = f"{'trash/' if file.trashed_at else ''}files/{file.id}"
    if version.id == file.current_version_id:
        return f"{folder}/{local_name(file.name)}"
    return f"{folder}.versions/{version.number}/{local_name(version.name)}"


def _lines(rows: Iterable[Any]) -> Iterator[bytes]:
    return (msgspec.json.encode(row) + b"\n" for row in rows)
