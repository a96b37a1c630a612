"""The files of the model for search by meaning: fetching, checking and removing them. Everything here blocks."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ryvna_storage import StoreFull, disk

from ...core.errors import Code, RyvnaError, invalid

NAME = "all-MiniLM-L6-v2"
_REPOSITORY = "Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9"
_PIECE_BYTES = 256 * 1024
_SCRATCH = "model-unfinished-"


class Pinned(NamedTuple):
    path: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def is_at(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


TOKENIZER = Pinned(
    "tokenizer.json", 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
)
WEIGHTS = Pinned(
    "onnx/model_quantized.onnx",
    22_972_370,
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
)
FILES = (TOKENIZER, WEIGHTS)
TOTAL_BYTES = sum(each.size for each in FILES)


def folder_in(data: Path) -> Path:
    return data / "model"


def is_installed(data: Path) -> bool:
    """Raises if it is there but not as it was published."""
    folder = folder_in(data)
    if not folder.exists():
        return False
    for each in FILES:
        if not each.is_at(folder / each.name):
            raise RyvnaError(
                Code.DATA_DAMAGED,
                f"The search model's {each.name} is missing, cut off or altered, so search goes by words alone. "
                "Install the model again.",
            )
    return True


def install(data: Path, source: Path | None, on_progress: Callable[[int], None]) -> None:
    """From the folder `source`, or else from Hugging Face. `on_progress` is told the bytes so far."""
    _make_room(data)
    done = 0
    with tempfile.TemporaryDirectory(dir=data, prefix=_SCRATCH) as scratch, disk.locked(Path(scratch)):
        draft = folder_in(Path(scratch))
        draft.mkdir(mode=0o700)
        for each in FILES:
            with (draft / each.name).open("wb") as file:
                for piece in _copied(each, source) if source else _downloaded(each):
                    on_progress(done := done + file.write(piece))
                    if file.tell() > each.size:
                        break
                file.flush()
                os.fsync(file.fileno())
            if not each.is_at(draft / each.name):
                raise invalid(
                    f"That {each.name} is not the one of {NAME} that Ryvna expects. Nothing was installed."
                )
        remove(data)
        draft.rename(folder_in(data))


def copy_between(source: Path, target: Path) -> None:
    """Give one folder the other's model, if it has none that is intact."""
    if is_installed(source) and not all(each.is_at(folder_in(target) / each.name) for each in FILES):
        install(target, folder_in(source), lambda done: None)


def remove(data: Path) -> None:
    if folder_in(data).exists():
        shutil.rmtree(folder_in(data))


def _make_room(data: Path) -> None:
    """An installation that is under way holds its lock. The others were cut short."""
    for each in data.glob(f"{_SCRATCH}*"):
        with suppress(OSError), disk.locked(each, wait=False):
            shutil.rmtree(each)
    try:
        disk.require_room(data, TOTAL_BYTES)
    except StoreFull:
        raise RyvnaError(Code.STORAGE_FULL, "The disk is too full for the search model.") from None


def _copied(pinned: Pinned, source: Path) -> Iterator[bytes]:
    found = next((each for each in (source / pinned.path, source / pinned.name) if each.is_file()), None)
    if found is None:
        raise invalid(f"There is no {pinned.name} in {source}. Get it from {_url(pinned)}")
    with found.open("rb") as file:
        yield from iter(partial(file.read, _PIECE_BYTES), b"")


def _downloaded(pinned: Pinned) -> Iterator[bytes]:
    """The hub redirects to its storage. Wherever the bytes come from, the hash decides."""
    import httpx2  # Slow to import, and most who use this module download nothing.

    try:
        with httpx2.stream("GET", _url(pinned), follow_redirects=True, timeout=30) as response:
            yield from response.raise_for_status().iter_bytes(_PIECE_BYTES)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        why = (
            f"HTTP status {error.response.status_code}"
            if isinstance(error, httpx2.HTTPStatusError)
            else error
        )
        raise RyvnaError(
            Code.UPSTREAM_UNAVAILABLE,
            f"The model could not be downloaded: {why}. Try again, or use `ryvna search install --from`.",
        ) from None


def _url(pinned: Pinned) -> str:
    hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    return f"{hub.rstrip('/')}/{_REPOSITORY}/{pinned.path}"
