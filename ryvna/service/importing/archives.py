"""A ZIP from anyone. It is judged by its directory, before any entry is inflated."""

import io
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import IO, Any

from ...core.errors import Code, RyvnaError, invalid

SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")

# Room for the export of a full account.
MAX_ENTRIES = 500_000
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_DEPTH = 32
# Text shrinks about fivefold and a bomb a thousandfold. A small archive may do as it likes.
MAX_RATIO = 100
_FREE_BYTES = 64 * 2**20
_MAX_DIRECTORY_BYTES = 128 * 2**20
_HEADER_BYTES = 30
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


class Archive:
    def __init__(self, file: IO[bytes], is_wanted: Callable[[str], bool]) -> None:
        with _reading("The ZIP"):
            _check_directory(file)
            self._zip = zipfile.ZipFile(file)
        _check_sizes(self._zip.filelist, file.seek(0, io.SEEK_END))
        self._entries: dict[str, zipfile.ZipInfo] = {}
        for entry in self._zip.filelist:
            name = _name(entry)
            _check_entry(name, entry)
            if stat.S_ISLNK(entry.external_attr >> 16):
                self._check_link(name, entry)
            elif not entry.filename.endswith(("/", "\\")) and all(map(is_wanted, name.split("/")[:-1])):
                if name in self._entries:
                    raise invalid(f"The ZIP has two files called {name!r}. Pack it again.")
                self._entries[name] = entry
        self.names = sorted(self._entries)

    def open(self, name: str) -> IO[bytes]:
        return io.BufferedReader(_Stream(self._zip, self._entries[name]))

    def size(self, name: str) -> int:
        return self._entries[name].file_size

    def modified(self, name: str) -> datetime | None:
        try:
            return datetime(*self._entries[name].date_time, tzinfo=UTC)
        except ValueError:
            return None

    def _check_link(self, name: str, entry: zipfile.ZipInfo) -> None:
        with _Stream(self._zip, entry) as link:
            target = (link.read(4096) or b"").decode(errors="replace")
        if _leads_out(posixpath.normpath(posixpath.join(posixpath.dirname(name), target))):
            raise invalid(f"The link {name!r} points outside the ZIP. Pack it again without the link.")


class _Stream(io.RawIOBase):
    """Reads in pieces, since `zipfile` asked for everything would inflate a gigabyte whatever size is declared."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._what = f"{entry.filename!r} in the ZIP"
        with _reading(self._what):
            self._file = archive.open(entry)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _reading(self._what):
            data = self._file.read(min(len(buffer), 2**20))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, OSError, ValueError):
        raise invalid(f"{what} is damaged or cut off. Download or pack it again.") from None


def _check_directory(file: IO[bytes]) -> None:
    """`zipfile` makes an object of every entry, whatever count is declared, so they are counted first."""
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if not end:
        raise zipfile.BadZipFile
    size, location = end[zipfile._ECD_SIZE], end[zipfile._ECD_LOCATION]  # type: ignore[attr-defined]
    file.seek(max(0, location - size))
    if size > _MAX_DIRECTORY_BYTES or file.read(size).count(b"PK\x01\x02") > MAX_ENTRIES:
        raise RyvnaError(Code.TOO_LARGE, f"The ZIP has too many entries. The limit is {MAX_ENTRIES:,}.")


def _check_sizes(entries: list[zipfile.ZipInfo], packed: int) -> None:
    unpacked = sum(entry.file_size for entry in entries)
    limit = min(MAX_UNPACKED_BYTES, _FREE_BYTES + MAX_RATIO * packed)
    if unpacked > limit:
        raise RyvnaError(
            Code.TOO_LARGE,
            f"The ZIP is too large when unpacked: {unpacked // 2**20:,} MiB, and the limit for one of its size "
            f"is {limit // 2**20:,} MiB. If you trust it, unpack it and import the folder.",
        )
    for entry, following in pairwise(sorted(entries, key=lambda entry: entry.header_offset)):
        if entry.header_offset + _HEADER_BYTES + entry.compress_size > following.header_offset:
            raise invalid("The ZIP is damaged: its entries overlap. Download or pack it again.")


def _check_entry(name: str, entry: zipfile.ZipInfo) -> None:
    if _leads_out(name):
        raise invalid(f"The entry {name[:200]!r} points outside the ZIP. Pack it again with relative names.")
    if name.count("/") > MAX_DEPTH:
        raise RyvnaError(Code.TOO_LARGE, f"The ZIP is too deep. The limit is {MAX_DEPTH} nested folders.")
    if entry.flag_bits & _ENCRYPTED:
        raise invalid("The ZIP is encrypted. Unpack it and import the folder, or pack it without a password.")
    # `zipfile` puts no bound on what one read of the other methods inflates.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise invalid(
            "The ZIP is compressed by another method than Deflate. Unpack it and import the folder."
        )


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME and not name.isascii():
        # macOS writes UTF-8 names without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return posixpath.normpath(name.replace("\\", "/"))


def _leads_out(name: str) -> bool:
    return name.partition("/")[0] in ("", "..") or (name[1:2] == ":" and PureWindowsPath(name).is_absolute())
