"""Imports of files that are uploaded to the server, one at a time.

Each runs in a process of its own, so that parsing takes neither the server's interpreter nor its memory.
"""

import math
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
import trio

from ryvna_storage import disk

from ...core import activity
from ...core.errors import Code, RyvnaError, invalid
from ...core.files.uploads import TICKET_LIFETIME
from ...core.identity.records import Account
from ...core.ids import digest, new_secret
from .. import seats
from ..failures import as_refusal
from ..pipeline import Caller, Pipeline
from ..program import own_command
from ..service import Service
from ..uploads import Source
from .report import News, Order, Report

LARGEST_BYTES = 1 << 30
_WRITE_BYTES = 512 * 1024
_WORKER = own_command("import-worker")


@dataclass
class Run:
    account: Account
    name: str
    size: int
    dry_run: bool
    caller: Caller
    begun_at: datetime
    ticket_digest: str
    state: Literal["begun", "uploading", "waiting", "running", "ended"] = "begun"
    done: int = 0
    total: int = 0
    report: Report | None = None
    upload: trio.CancelScope = field(default_factory=trio.CancelScope)


class Imports:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self._service, self._pipeline = service, pipeline
        self._submit, self._queue = trio.open_memory_channel[tuple[Run, Path]](math.inf)
        # The last of each account.
        self.runs: dict[str, Run] = {}
        self._folder = service.settings.folder / "imports"
        self._discard_files()

    async def serve(self) -> None:
        try:
            async for run, path in self._queue:
                await self._run(run, path)
        finally:
            self._discard_files()

    def begin(self, caller: Caller, name: str, size: int, dry_run: bool) -> str:
        """The ticket with which to send the bytes, once. An upload that is still under way is given up."""
        account, now = self._pipeline.read(caller, lambda owner: (owner.account, owner.now))
        if size > (largest := min(LARGEST_BYTES, account.limits.storage_bytes)):
            raise RyvnaError(
                Code.TOO_LARGE,
                f"A file to import can hold {largest:,} bytes. The server's operator can import a larger one.",
            )
        if earlier := self.runs.get(account.id):
            if earlier.state in ("waiting", "running"):
                raise invalid("An import is under way. Wait until it has ended.")
            earlier.upload.cancel()
        ticket = new_secret("")
        self.runs[account.id] = Run(account, name, size, dry_run, caller, now, digest(ticket))
        return ticket

    async def receive(self, ticket: str, read: Source) -> None:
        run = self._redeem(ticket)
        seats.claim(run.account.id)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as cleanup, run.upload:
            file = cleanup.enter_context(tempfile.NamedTemporaryFile(dir=self._folder, delete=False))
            unwanted = cleanup.enter_context(ExitStack())
            unwanted.callback(Path(file.name).unlink, missing_ok=True)
            gathered, size = bytearray(), 0
            while (piece := await read()) and (size := size + len(piece)) <= run.size:
                gathered += piece
                if len(gathered) >= _WRITE_BYTES or size == run.size:
                    disk.require_room(self._folder, len(gathered))
                    await trio.to_thread.run_sync(file.write, gathered)
                    gathered.clear()
            if size != run.size:
                raise RyvnaError(Code.UPLOAD_MISMATCH, "The file changed while it was sent. Try again.")
            await trio.to_thread.run_sync(file.flush)
            await trio.lowlevel.checkpoint_if_cancelled()
            run.state = "waiting"
            self._changed(run)
            unwanted.pop_all()
            return self._submit.send_nowait((run, Path(file.name)))
        raise RyvnaError(Code.UPLOAD_MISMATCH, "A later import took over.")

    def _redeem(self, ticket: str) -> Run:
        wanted, oldest = digest(ticket), self._service.clock() - TICKET_LIFETIME
        for run in self.runs.values():
            if run.ticket_digest == wanted and run.state == "begun" and run.begun_at > oldest:
                # This raises if the browser has been signed out since.
                self._pipeline.read(run.caller, lambda owner: None)
                run.state = "uploading"
                return run
        raise RyvnaError(Code.INVALID_CREDENTIAL, "This upload has ended. Start the import again.")

    async def _run(self, run: Run, path: Path) -> None:
        order = Order(
            str(self._service.settings.folder), run.account.handle, str(path), run.name, run.dry_run
        )
        run.state = "running"
        self._changed(run)
        try:
            await self._follow(run, order)
        except Exception as error:
            run.report = Report(stopped=as_refusal(error).message)
        await trio.Path(path).unlink(missing_ok=True)
        run.report = run.report or Report(stopped="The import was cut short. Run it again to add the rest.")
        run.state = "ended"
        self._changed(run)

    async def _follow(self, run: Run, order: Order) -> None:
        async def start(task_status: trio.TaskStatus[trio.Process]) -> None:
            await trio.run_process(
                _WORKER,
                stdin=msgspec.json.encode(order),
                stdout=subprocess.PIPE,
                check=False,
                task_status=task_status,
            )

        async with trio.open_nursery() as nursery:
            worker, rest = await nursery.start(start), b""
            assert isinstance(worker, trio.Process) and worker.stdout
            async with worker.stdout:
                async for piece in worker.stdout:
                    *lines, rest = (rest + piece).split(b"\n")
                    for line in lines:
                        news = _NEWS.decode(line)
                        if isinstance(news, Report):
                            run.report = news
                        else:
                            run.done, run.total = news
                    self._changed(run)

    def _discard_files(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _changed(self, run: Run) -> None:
        self._service.wakeups.announce([activity.topic(run.account.id)])


_NEWS: msgspec.json.Decoder[News] = msgspec.json.Decoder(News)
