"""All the listed servers, kept in step with the operator's files."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import trio

from ryvna_storage import Transaction

from ...core import activity
from ...core.errors import RyvnaError, invalid
from ...core.gateway import grants
from ...core.gateway.danger import Patterns
from ...core.gateway.records import GRANTS
from ...core.gateway.states import STATES
from . import config_files
from .config import ServerConfig
from .portable import prefix
from .upstream import Upstream

if TYPE_CHECKING:
    from ..service import Service

log = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 0.5
# An editor may empty a file before it writes it, and a server that is not listed loses its grants.
SETTLE_SECONDS = 0.2
FINISH_CALLS_SECONDS = 1
_TOPIC = "gateway"


class Upstreams:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self.servers: dict[str, Upstream] = {}
        # What is wrong with the files now. The last good configuration stays in force.
        self.problem: str | None = None
        self._seen = self._stamps()
        self._load()

    def serving(self, tool_name: str) -> Upstream | None:
        return next((each for name, each in self.servers.items() if tool_name.startswith(prefix(name))), None)

    async def listings(self, names: list[str]) -> list[dict[str, Any]]:
        chosen = [self.servers[name] for name in names if name in self.servers]
        for upstream in chosen:
            upstream.want()
        return [listing for upstream in chosen for listing in await upstream.listings()]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out, every subprocess has ended."""
        async with trio.open_nursery() as self._children:
            self._apply()
            await self._try_to_record()
            yield
            self._stop()
        await self._try_to_record()

    async def follow(self) -> None:
        """Take up changed files and record changed states, until the server closes."""
        while not self._service.closing:
            if (stamps := self._stamps()) != self._seen:
                await trio.sleep(SETTLE_SECONDS)
                if self._stamps() == stamps and not self._service.closing:
                    self._seen = stamps
                    self._reload()
            elif self._unrecorded:
                await self._record()
            else:
                await self._service.wakeups.wait((_TOPIC,), LOOK_EVERY_SECONDS)
        # While there is still time to tell their callers.
        with trio.move_on_after(FINISH_CALLS_SECONDS):
            while any(each.calls_in_flight for each in self.servers.values()):  # noqa: ASYNC110
                await trio.sleep(0.02)
        self._stop()
        await trio.sleep_forever()

    def _stamps(self) -> list[object]:
        stamps: list[object] = []
        for path in config_files.paths(self._service.settings.folder):
            with suppress(OSError):
                found = path.stat()
                stamps.append((path, found.st_ino, found.st_size, found.st_ctime_ns))
        return stamps

    def _load(self) -> None:
        try:
            config = config_files.load(self._service.settings.folder)
        except OSError as error:
            raise invalid(f"Cannot read {error.filename}: {error.strerror}.") from None
        self.patterns = Patterns(config.dangerous_patterns)
        self._listed: dict[str, ServerConfig] = {}
        owners: dict[str, str] = {}
        for name, server in config.servers.items():
            owner = owners.setdefault(prefix(name), name)
            clash = f"its tools would have the same names as those of {owner}"
            self._listed[name] = server if owner == name else replace(server, problem=clash)

    def _reload(self) -> None:
        before = self.problem
        try:
            self._load()
        except RyvnaError as error:
            self.problem = error.message
            log.error("The gateway keeps its earlier configuration: %s", error.message)
        else:
            self.problem = None
            self._apply()
        if self.problem != before:
            with self._service.store.read() as tx:
                self._service.wakeups.announce(activity.topics_of_administrators(tx))

    def _apply(self) -> None:
        earlier, self.servers = self.servers, {}
        for name, config in self._listed.items():
            if name in earlier and earlier[name].config == config:
                self.servers[name] = earlier.pop(name)
            else:
                self.servers[name] = Upstream(config, self._service.clock, self._changed)
                self._children.start_soon(self.servers[name].run, earlier.get(name))
        for upstream in earlier.values():
            upstream.stop()
        self._changed()

    def _stop(self) -> None:
        for upstream in self.servers.values():
            upstream.stop()

    def _changed(self) -> None:
        self._unrecorded = True
        self._service.wakeups.announce((_TOPIC,))

    async def _try_to_record(self) -> None:
        """A full disk must prevent neither a start nor a stop."""
        try:
            await self._record()
        except Exception:
            log.exception("The states of the gateway's servers could not be recorded")

    async def _record(self) -> None:
        self._unrecorded = False
        states = {name: each.lasting_state for name, each in self.servers.items()}
        with self._service.store.read() as tx:
            stored = {each.server: each for each in STATES.scan(tx)}
            granted = {each.server for each in GRANTS.scan(tx)}
            topics = activity.topics_of_administrators(tx)
        # A command may just have listed and granted a server that the next look will find.
        unlisted = (granted | stored.keys()) - states.keys()
        if self.problem or self._stamps() != self._seen:
            unlisted = set()
        changed = [state for name, state in states.items() if stored.get(name) != state]

        def write(tx: Transaction) -> None:
            for name in unlisted:
                grants.end_for_server(tx, name)
                STATES.delete(tx, (name,))
            for state in changed:
                STATES.put(tx, (state.server,), state)

        if unlisted or changed:
            try:
                await self._service.writer.write(write)
            except Exception:
                self._unrecorded = True
                raise
            self._service.wakeups.announce(topics)
