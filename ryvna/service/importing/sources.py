"""A file, a folder or a ZIP, seen as one list of named files. Nothing is unpacked to disk."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

from ...core.errors import invalid
from . import archives


class Source(Protocol):
    """`open` and its stream raise a RyvnaError for a file that is unreadable or damaged."""

    # Sorted, relative and with forward slashes.
    names: list[str]

    def open(self, name: str) -> IO[bytes]: ...

    def size(self, name: str) -> int: ...

    def modified(self, name: str) -> datetime | None: ...


@contextmanager
def open_source(path: Path, name: str | None = None) -> Iterator[Source]:
    """`name` is what an upload was called before it was saved at `path`."""
    if path.is_dir():
        yield _Files(dict(_walk(path.resolve())))
        return
    name = PurePosixPath((name or "").replace("\\", "/")).name or path.name
    if not path.is_file():
        raise invalid(f"There is no file or folder at {path}.")
    single = _Files({name: path})
    with single.open(name) as file:
        yield archives.Archive(file, _is_wanted) if file.read(4) in archives.SIGNATURES else single


def open_text(source: Source, name: str) -> IO[str]:
    """Bytes that are not UTF-8 are kept as they are, so that they spoil only their own record."""
    return io.TextIOWrapper(source.open(name), "utf-8-sig", "surrogateescape")


class _Files:
    def __init__(self, paths: dict[str, Path]) -> None:
        self._paths = paths
        self.names = sorted(paths)

    def open(self, name: str) -> IO[bytes]:
        try:
            return self._paths[name].open("rb")
        except OSError as error:
            raise invalid(f"{name} cannot be read: {error.strerror}.") from None

    def size(self, name: str) -> int:
        return self._paths[name].stat().st_size

    def modified(self, name: str) -> datetime | None:
        return datetime.fromtimestamp(self._paths[name].stat().st_mtime, UTC)


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        raise invalid(f"The folder {error.filename} cannot be read: {error.strerror}.")

    for folder, folders, files in os.walk(root, onerror=refuse):
        folders[:] = filter(_is_wanted, folders)
        for file in files:
            path = Path(folder, file)
            if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(root)):
                # A name on disk need not be text.
                yield os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace"), path


def _is_wanted(folder: str) -> bool:
    return folder == ".claude" or not (folder.startswith(".") or folder in ("__MACOSX", "node_modules"))
