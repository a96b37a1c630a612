"""One listed server, kept running."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

import trio
from mcp_types import CallToolResult
from msgspec.structs import replace

from ...core.errors import Code, RyvnaError
from ...core.gateway import gate
from ...core.gateway.states import State
from .config import ServerConfig
from .link import Voice
from .portable import Catalog, Tool
from .session import NoAnswerError, Session, converse

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 60
# After this long, a server's earlier failures are forgotten.
STEADY_SECONDS = 30
# How long after its start a server may hold up a list of tools.
LISTING_PATIENCE_SECONDS = 5


def ready_state(server: str, now: datetime, catalog: Catalog) -> State:
    return State(server, "ready", now, tools=tuple(catalog.tools), left_out=tuple(catalog.left_out))


def failed_state(server: str, now: datetime, cause: str) -> State:
    return State(server, "failed", now, f"It {cause}.")


class Upstream:
    def __init__(
        self, config: ServerConfig, clock: Callable[[], datetime], changed: Callable[[], None]
    ) -> None:
        self.config = config
        # By the name that assistants see. They stay listed while the server restarts.
        self.tools: dict[str, Tool] = {}
        self.state = State(config.name, "idle", clock())
        # For the store: `state`, less the brief recoveries of a server that keeps failing.
        self.lasting_state = self.state
        self.calls_in_flight = 0
        self._clock, self._changed = clock, changed
        self._voice = Voice(config)
        self._scope = trio.CancelScope()
        self._wanted, self._ended = trio.Event(), trio.Event()
        # Unset while a connection is expected soon enough to wait for.
        self._settled = trio.Event()
        self._patience = 0.0
        self._session: Session | None = None
        self._cause = "was stopped"
        self._failures = 0
        # Why it last failed after it had connected.
        self._dropped: str | None = None

    async def run(self, predecessor: "Upstream | None" = None) -> None:
        try:
            if self.config.auto_connect or self.config.problem:
                self.want()
            if predecessor:
                # It may hold a port or a lock.
                await predecessor._ended.wait()
            with self._scope:
                await self._wanted.wait()
                await self._keep_connected()
        finally:
            self._session, self._cause = None, "was stopped"
            self._become(State(self.config.name, "stopped", self._clock()))
            self._settled.set()
            self._ended.set()

    def stop(self) -> None:
        if self._session:
            self._session.link.end("was stopped")
        self._scope.cancel()

    async def listings(self) -> list[dict[str, Any]]:
        self.want()
        with trio.move_on_at(self._patience):
            await self._settled.wait()
        return [tool.listing for tool in self.tools.values()]

    async def ready(self) -> None:
        self.want()
        await self._settled.wait()
        self._live_session()

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        session, tool = self._live_session(), self.tools.get(name)
        if tool is None:
            raise gate.no_such_tool()
        self.calls_in_flight += 1
        try:
            return await session.call(tool.original_name, arguments)
        except NoAnswerError as cause:
            advice = "The call may have run, and Ryvna will not repeat it. Check before you call again."
            raise self._unavailable(str(cause), advice) from None
        finally:
            self.calls_in_flight -= 1

    def _live_session(self) -> Session:
        if self._session and not self._session.link.cause:
            return self._session
        cause = self._session.link.cause if self._session else self._cause
        raise self._unavailable(str(cause), "The call was not run. Try later, or tell the owner.")

    def _unavailable(self, cause: str, advice: str) -> RyvnaError:
        return RyvnaError(Code.UPSTREAM_UNAVAILABLE, f"The server {self.config.name} {cause}. {advice}")

    def want(self) -> None:
        if self.state.state == "idle":
            self._wanted.set()
            self._patience = trio.current_time() + LISTING_PATIENCE_SECONDS
            self._become(State(self.config.name, "starting", self._clock()))

    async def _keep_connected(self) -> None:
        while True:
            cause = await converse(self.config, self._voice, self._serve)
            await trio.lowlevel.checkpoint()
            was_up, self._session, self._cause = self._session is not None, None, cause
            failed = failed_state(self.config.name, self._clock(), cause)
            if failed.detail != self.lasting_state.detail:
                log.warning("The server %s %s", self.config.name, cause)
            self._become(failed)
            pause = min(FIRST_PAUSE_SECONDS * 2 ** min(self._failures, 10), LONGEST_PAUSE_SECONDS)
            self._failures += 1
            if not was_up or pause > 1:
                self._settled.set()
            await trio.sleep(float("inf") if self.config.problem else pause)

    async def _serve(self, session: Session) -> None:
        def publish() -> None:
            self.tools = session.catalog.tools
            ready = ready_state(self.config.name, self._clock(), session.catalog)
            self._become(ready, lasting=not flapping)

        flapping = self._failures > 1 and self._dropped == self._cause
        self._session = session
        publish()
        self._settled.set()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(session.follow_tools, publish)
                await trio.sleep(STEADY_SECONDS)
                self._failures, flapping = 0, False
                publish()
        finally:
            self._dropped = session.link.cause
            self._settled = trio.Event()

    def _become(self, state: State, lasting: bool = True) -> None:
        if replace(state, since=self.state.since) != self.state:
            self.state = state
        if lasting and replace(state, since=self.lasting_state.since) != self.lasting_state:
            self.lasting_state = self.state
            for tool, reason in state.left_out:
                log.warning("The tool %s of %s is left out: %s", tool, state.server, reason)
            self._changed()
