"""The search model in a running server: following its files, installing it, and embedding what waits."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import trio

from ryvna_storage import Damaged, StoreFull, disk

from ...core import activity
from ...core.errors import RyvnaError
from ...core.identity.records import ACCOUNTS
from ...core.memory.records import Memory
from ...core.search import vectors
from ...core.search.meaning import Meaning
from . import model_files

if TYPE_CHECKING:
    from ..service import Service
    from .encoder import Encoder

log = logging.getLogger(__name__)

TOPIC = "model"
_LOADED = "model loaded"
# Of one account, between two commits and before the next account's turn: about a fifth of a second.
_CHARACTERS_A_TURN = 5000


class Model:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._encoder: Encoder | None = None
        self._seen: object = []
        self._refreshing = trio.Lock()
        # For the administrator: why there is no model, and how many bytes of it have come.
        self.problem: str | None = None
        self.downloaded: int | None = None

    def ask_to_install(self) -> None:
        if self.downloaded is None:
            self.downloaded, self.problem = 0, None
            self._service.wakeups.announce([TOPIC])

    async def remove(self) -> None:
        await trio.to_thread.run_sync(model_files.remove, self._service.settings.folder)
        self.problem = None
        await self.refresh()

    async def refresh(self) -> None:
        """Load or drop the model if its files have changed. Whatever goes wrong, search by words goes on."""
        async with self._refreshing:
            if self._seen == (present := self._files()):
                return
            self._seen, self.problem = present, None
            try:
                self._encoder = await trio.to_thread.run_sync(self._load)
            except Exception as error:
                self._encoder = None
                self.problem = (
                    error.message
                    if isinstance(error, RyvnaError)
                    else f"The search model failed to load: {error}"
                )
                log.error("%s", self.problem)
            self._service.runtime.meaning = Meaning(self._encoder) if self._encoder else None
            self._service.wakeups.announce([_LOADED, vectors.TOPIC])

    async def follow_files(self) -> None:
        """Commands change the files from another process, and then have everything that waits woken."""
        while True:
            if self.downloaded is not None:
                await self._install()
            elif self._seen != self._files():
                await self.refresh()
            else:
                await self._service.wakeups.wait((TOPIC,), float("inf"))
                continue
            self._tell_administrators()

    async def embed(self) -> None:
        while True:
            encoder = self._encoder
            turns = list(self._turns(encoder)) if encoder else []
            if not (encoder and turns):
                await self._service.wakeups.wait((vectors.TOPIC if encoder else _LOADED,), float("inf"))
                continue
            try:
                disk.require_room(self._service.settings.folder)
            except StoreFull:
                await self._service.wakeups.wait((_LOADED,), 60)
                continue
            for account_id, since, memories in turns:
                made = [await _vectors(encoder, memory) for memory in memories]
                await self._service.writer.write(
                    partial(vectors.store, account_id=account_id, model=encoder.name, since=since, made=made)
                )
            self._tell_administrators()

    def _turns(self, encoder: "Encoder") -> Iterator[tuple[str, int, list[Memory]]]:
        with self._service.store.read().tolerate_damage() as tx:
            accounts = {each.id for each in ACCOUNTS.scan(tx) if not each.erasing}
            if meaning := self._service.runtime.meaning:
                meaning.keep_only(accounts)
            for account_id in accounts:
                try:
                    since = vectors.progress_of(tx, account_id, encoder.name).through
                except Damaged as damaged:
                    tx.pass_over(damaged)
                    continue
                memories, room = [], _CHARACTERS_A_TURN
                for memory in vectors.waiting(tx, account_id, encoder.name):
                    memories.append(memory)
                    if (room := room - len(memory.latest.text.content) - 100) < 0:
                        break
                if memories:
                    yield account_id, since, memories

    async def _install(self) -> None:
        def note(done: int) -> None:
            trio.from_thread.check_cancelled()
            if done >> 21 != (self.downloaded or 0) >> 21:
                trio.from_thread.run_sync(self._tell_administrators)
            self.downloaded = done

        try:
            await trio.to_thread.run_sync(
                model_files.install, self._service.settings.folder, None, note, abandon_on_cancel=True
            )
            await self.refresh()
        except (RyvnaError, OSError) as error:
            self.problem = (
                error.message if isinstance(error, RyvnaError) else f"The model could not be saved: {error}"
            )
            log.warning("%s", self.problem)
        finally:
            self.downloaded = None

    def _tell_administrators(self) -> None:
        with self._service.store.read().tolerate_damage() as tx:
            topics = activity.topics_of_administrators(tx)
        self._service.wakeups.announce(topics)

    def _files(self) -> object:
        found = (each.stat() for each in model_files.folder_in(self._service.settings.folder).glob("*"))
        return sorted((each.st_ino, each.st_size, each.st_mtime_ns) for each in found)

    def _load(self) -> "Encoder | None":
        if not model_files.is_installed(self._service.settings.folder):
            return None
        from .encoder import Encoder

        return Encoder(model_files.folder_in(self._service.settings.folder))


async def _vectors(encoder: "Encoder", memory: Memory) -> vectors.Vectors:
    """A passage at a time, so that stopping never waits long."""
    codes = [await trio.to_thread.run_sync(encoder.embed, text) for text in vectors.texts(memory.latest.text)]
    return vectors.Vectors(memory.serial, b"".join(codes))
