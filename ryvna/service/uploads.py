"""Taking an upload's bytes: they stream to disk, and are durable before the record says that they came."""

import codecs
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

import trio

from ryvna_blobs import BlobWriter
from ryvna_storage import StoreFull, disk

from ..core.errors import Code, RyvnaError
from ..core.files import uploads
from ..core.files.uploads import Upload
from . import seats
from .pipeline import Pipeline
from .service import Service

# Gathered before each hop to a thread. Nothing more is read meanwhile, so the client is held back.
_WRITE_BYTES = 512 * 1024

Source = Callable[[], Awaitable[bytes]]


class Uploads:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self._service = service
        self._pipeline = pipeline
        self._under_way: dict[str, tuple[trio.CancelScope, trio.Event]] = {}

    async def receive(self, upload_id: str, ticket: str, declared_bytes: int | None, read: Source) -> str:
        """Returns the SHA-256 of the bytes."""
        upload = self._admit(upload_id, ticket)
        seats.claim(upload.begun_by.account_id)
        self._pipeline.count(upload.begun_by.connection_id)
        if declared_bytes is not None:
            uploads.require_size(upload, declared_bytes)
        async with self._taking_over(upload_id):
            self._admit(upload_id, ticket)
            with closing(self._service.blobs.create(upload_id)) as blob:
                is_utf8 = await _copy(upload, read, blob, self._service.blobs.folder)
                uploads.require_bytes(upload, blob.size, blob.sha256)
                with trio.CancelScope(shield=True):
                    await self._commit(upload_id, blob, is_utf8)
                return blob.sha256
        raise RyvnaError(
            Code.UPLOAD_MISMATCH, "A later PUT to this upload took over. Nothing of this one was kept."
        )

    def _admit(self, upload_id: str, ticket: str) -> Upload:
        service = self._service
        with service.store.read() as tx:
            return uploads.admit_ticket(tx, service.clock(), service.runtime.signing_key, upload_id, ticket)

    @asynccontextmanager
    async def _taking_over(self, upload_id: str) -> AsyncIterator[None]:
        """One PUT at a time, and the latest wins: a retry must not wait for a socket that died unnoticed."""
        while earlier := self._under_way.get(upload_id):
            earlier[0].cancel()
            await earlier[1].wait()
        scope, ended = self._under_way[upload_id] = trio.CancelScope(), trio.Event()
        try:
            with scope:
                yield
        finally:
            del self._under_way[upload_id]
            ended.set()

    async def _commit(self, upload_id: str, blob: BlobWriter, is_utf8: bool) -> None:
        await trio.to_thread.run_sync(blob.commit)
        try:
            await self._service.write(
                lambda tx, now: uploads.note_bytes(tx, now, upload_id, blob.sha256, is_utf8)
            )
        except (RyvnaError, StoreFull):
            await trio.to_thread.run_sync(self._service.blobs.remove, [upload_id])
            raise


async def _copy(upload: Upload, read: Source, blob: BlobWriter, folder: Path) -> bool:
    """Returns whether the bytes were UTF-8 text."""
    decoder, is_utf8 = codecs.getincrementaldecoder("utf-8")(), True

    def write(data: bytearray, last: bool) -> None:
        nonlocal is_utf8
        disk.require_room(folder, len(data))
        blob.write(data)
        try:
            is_utf8 = is_utf8 and "\0" not in decoder.decode(data, last)
        except UnicodeDecodeError:
            is_utf8 = False

    gathered = bytearray()
    while True:
        piece = await read()
        gathered += piece
        if blob.size + len(gathered) > upload.size:
            uploads.require_size(upload, blob.size + len(gathered))
        if len(gathered) >= _WRITE_BYTES or not piece:
            await trio.to_thread.run_sync(write, gathered, not piece)
            gathered.clear()
        if not piece:
            return is_utf8
