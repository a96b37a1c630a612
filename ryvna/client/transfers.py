"""Moving a file's bytes to and from the server, a piece at a time, checked against their hash."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import Code
from .calls import Client, Data, new_idempotency_key
from .errors import ClientError

# Told how many bytes are done, and of how many.
Progress = Callable[[int, int], None]

_PIECE_BYTES = 256 * 1024
# Hashing more than this takes long enough that the account's limit is worth asking for first.
_QUICKLY_HASHED_BYTES = 100 * 2**20


def upload(client: Client, source: BinaryIO, progress: Progress, **target: Any) -> Data:
    """Store all of a seekable `source`. `target` is a name and whatever else `file_upload_begin` takes."""
    size = source.seek(0, os.SEEK_END)
    if size > _QUICKLY_HASHED_BYTES and size > (largest := _largest_file(client, size)):
        raise ClientError(
            f"A file can hold {largest:,} bytes. An administrator can raise that.", Code.TOO_LARGE.name
        )
    sha256 = hashlib.sha256()
    for piece in _pieces(source, size, lambda *_: None):
        sha256.update(piece)
    begin_key, complete_key = new_idempotency_key(), new_idempotency_key()

    def attempt() -> Data:
        # Repeating the beginning gives the same upload a fresh ticket.
        begun = client.call_once(
            "file_upload_begin", size=size, sha256=sha256.hexdigest(), idempotency_key=begin_key, **target
        )
        completion = {"upload_id": begun["upload_id"], "idempotency_key": complete_key}
        if begun["replayed"]:
            try:  # The bytes may have arrived, and only the answer been lost.
                return client.call_once("file_upload_complete", **completion)
            except ClientError as error:
                if error.code != Code.UPLOAD_INCOMPLETE.name:
                    raise
        headers = {"content-length": str(size)} | {k.lower(): v for k, v in begun["upload_headers"].items()}
        with client.request("PUT", begun["upload_url"], headers, _pieces(source, size, progress)) as response:
            response.drain_conn()
        return client.call_once("file_upload_complete", **completion)

    return client.retrying(attempt)


def _largest_file(client: Client, if_unknown: int) -> int:
    with suppress(ClientError):  # The key may lack the scope. The server then refuses the upload itself.
        return int(client.call_once("account_get")["limits"]["file_size_bytes"])
    return if_unknown


def _pieces(source: BinaryIO, size: int, progress: Progress) -> Iterator[bytes]:
    done = source.seek(0)
    while done < size:
        piece = source.read(min(_PIECE_BYTES, size - done))
        if not piece:
            raise ClientError("The file shrank while it was being read. Nothing was stored.")
        yield piece
        done += len(piece)
        progress(done, size)


def download(client: Client, file: Data, sink: BinaryIO, progress: Progress) -> None:
    """Write the version that `file_get` described to an empty `sink`. A broken transfer goes on where it broke."""
    size, sha256, links = file["size"], hashlib.sha256(), [file["download"]["url"]]
    version = {"file_id": file["file_id"], "version_id": file["version_id"]}

    def attempt() -> None:
        nonlocal sha256
        # By the time of a retry, the first link may have expired.
        url = links.pop() if links else client.call_once("file_get", **version)["download"]["url"]
        rest = {"range": f"bytes={sink.tell()}-"} if 0 < sink.tell() < size else {}
        with client.request("GET", url, client.credential | rest) as response:
            if response.status != 206:
                sink.truncate(sink.seek(0))
                sha256 = hashlib.sha256()
            while sink.tell() <= size and (piece := response.read(_PIECE_BYTES)):
                sink.write(piece)
                sha256.update(piece)
                progress(sink.tell(), size)

    client.retrying(attempt)
    if sha256.hexdigest() != file["sha256"]:
        raise ClientError("The bytes that arrived do not match the file's SHA-256, and were not kept.")


@contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole, or not at all."""
    if os.path.lexists(path) and not overwrite:
        raise _taken(path)
    if path.exists() and not path.is_file():
        raise ClientError(f"{path} is not a plain file, so it cannot be replaced.")
    if not path.parent.is_dir():
        raise ClientError(f"There is no folder {path.parent}.")
    partial = path.with_name(f".ryvna-{os.urandom(8).hex()}.part")
    try:
        with partial.open("xb") as sink:
            if path.exists():
                partial.chmod(path.stat().st_mode & 0o777)
            yield sink
            sink.flush()
            os.fsync(sink.fileno())
        if not overwrite:
            try:  # Something may have taken the name meanwhile.
                path.touch(exist_ok=False)
            except FileExistsError:
                raise _taken(path) from None
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _taken(path: Path) -> ClientError:
    return ClientError(f"{path} exists. Choose another path with --output, or replace it with --force.")
