"""A blob is one file: its bytes, and then a CRC-32 for each 64 KiB of them.

So any range can be checked without reading the rest. A blob is written under `partial/`, synced, renamed
into place and its folder synced: after a crash it is there whole or not at all.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from ryvna_storage import disk

CHUNK_BYTES = 64 * 1024
_CHECKSUM_BYTES = 4
_PIECE_BYTES = 8 * CHUNK_BYTES


class BlobDamaged(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"The blob {name} is missing or damaged.")


class BlobWriter:
    """Takes a blob's bytes in pieces of any size. Unless `commit` succeeds, `close` keeps nothing."""

    def __init__(self, partial: Path, final: Path) -> None:
        self._partial, self._final = partial, final
        self._file = os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        self._hash = hashlib.sha256()
        self._checksums: list[int] = []
        self.size = 0

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def write(self, data: bytes | bytearray) -> None:
        self._file.write(data)
        self._hash.update(data)
        rest = memoryview(data)
        while rest:
            used = self.size % CHUNK_BYTES
            if not used:
                self._checksums.append(0)
            piece, rest = rest[: CHUNK_BYTES - used], rest[CHUNK_BYTES - used :]
            self._checksums[-1] = crc32(piece, self._checksums[-1])
            self.size += len(piece)

    def commit(self) -> None:
        self._file.write(b"".join(checksum.to_bytes(_CHECKSUM_BYTES) for checksum in self._checksums))
        self._file.flush()
        os.fsync(self._file.fileno())
        self._partial.rename(self._final)
        disk.sync(self._final.parent)

    def close(self) -> None:
        self._partial.unlink(missing_ok=True)
        self._file.close()


class BlobReader:
    """A blob that holds `size` bytes. It stays readable even if it is removed meanwhile."""

    def __init__(self, path: Path, size: int) -> None:
        self._name, self._size = path.name, size
        try:
            self._file = path.open("rb")
        except FileNotFoundError:
            raise BlobDamaged(path.name) from None

    def read(self, start: int, stop: int) -> bytes:
        """The checked bytes from `start` to `stop`."""
        first, beyond = start // CHUNK_BYTES, -(-stop // CHUNK_BYTES)
        offset = first * CHUNK_BYTES
        data = os.pread(self._file.fileno(), min(beyond * CHUNK_BYTES, self._size) - offset, offset)
        self._file.seek(self._size + first * _CHECKSUM_BYTES)
        stored = self._file.read((beyond - first) * _CHECKSUM_BYTES)
        view = memoryview(data)
        chunks = (view[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
        found = b"".join(crc32(chunk).to_bytes(_CHECKSUM_BYTES) for chunk in chunks)
        if found != stored or len(data) < stop - offset:
            raise BlobDamaged(self._name)
        return data[start - offset : stop - offset]

    def __iter__(self) -> Iterator[bytes]:
        """All of it, checked."""
        for start in range(0, self._size or 1, _PIECE_BYTES):
            yield self.read(start, min(start + _PIECE_BYTES, self._size))

    def close(self) -> None:
        self._file.close()


class Blobs:
    """A folder of blobs. Names come from the program, never from its users."""

    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self.folder = folder
        self._partial = folder / "partial"
        if create and not self._partial.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            self._partial.mkdir(mode=0o700, exist_ok=True)
            disk.sync(folder.parent)

    def create(self, name: str) -> BlobWriter:
        return BlobWriter(self._partial / name, self.folder / name)

    def open(self, name: str, size: int) -> BlobReader:
        return BlobReader(self.folder / name, size)

    def read(self, name: str, size: int, start: int, stop: int) -> bytes:
        with closing(self.open(name, size)) as blob:
            return blob.read(start, stop)

    def pieces(self, name: str, size: int) -> Iterator[bytes]:
        with closing(self.open(name, size)) as blob:
            yield from blob

    def is_intact(self, name: str, size: int) -> bool:
        try:
            for _ in self.pieces(name, size):
                pass
        except BlobDamaged:
            return False
        return True

    def take(self, source: "Blobs", name: str, size: int) -> bool:
        """Copy a blob from another folder. If it is damaged there, nothing changes here and this is false."""
        try:
            with closing(self.create(name)) as copy:
                for piece in source.pieces(name, size):
                    copy.write(piece)
                copy.commit()
        except BlobDamaged:
            return False
        return True

    def names(self) -> Iterator[str]:
        with os.scandir(self.folder) as entries:
            yield from (entry.name for entry in entries if entry.is_file())

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
        disk.sync(self.folder)

    def discard_partial(self) -> None:
        """Remove what a crash left half written. Only for a process that knows no other is writing."""
        for path in self._partial.iterdir():
            path.unlink()
