"""An assistant's call of another server's tool: the gate, the wait for the owner, and the call itself."""

from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from ...core.errors import Code, RyvnaError
from ...core.gateway import approvals, gate, grants
from ...core.gateway.danger import TOO_HARD
from ...core.gateway.records import Request
from ..pipeline import Caller, Pipeline
from ..service import Service

if TYPE_CHECKING:
    from mcp_types import CallToolResult

    from .upstream import Upstream

APPROVAL_WAIT = timedelta(seconds=20)
# Small input is checked for dangerous patterns on the event loop, unless that proves slow.
_QUICK_CHARACTERS, _QUICK_SECONDS = 1000, 0.002

_REFUSALS = {
    "forbidden": (
        Code.APPROVAL_DENIED,
        "The operator has ruled that this tool never runs. Do not try again.",
    ),
    "denied": (
        Code.APPROVAL_DENIED,
        "The owner denied this call, and it was not run. Do not try it another way.",
    ),
    "crowded": (
        Code.QUOTA_EXCEEDED,
        f"{approvals.MOST_PENDING} of your calls already wait for the owner. Ask them to look at Ryvna.",
    ),
    "wait": (
        Code.APPROVAL_PENDING,
        "This call has not run: it waits for the owner, on Ryvna's Home page. "
        "Once they have approved it, make the identical call again within the hour.",
    ),
}


class Gateway:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self._service, self._pipeline = service, pipeline

    async def tools(self, caller: Caller) -> list[dict[str, Any]]:
        granted = self._pipeline.read(caller, lambda call: grants.servers_of(call.tx, call.connection))
        return await self._service.upstreams.listings(granted)

    async def call(self, caller: Caller, name: str, arguments: dict[str, Any]) -> "CallToolResult":
        self._pipeline.count(caller.connection.id)
        until = self._service.clock() + APPROVAL_WAIT
        while True:
            # First, so that no approval is spent on a server that is down.
            upstream = await self._reach(caller, name)
            arguments = _as_meant(arguments, upstream.tools[name].listing)
            request = await self._assess(upstream, name, arguments)
            verdict = await self._pipeline.write(caller, partial(gate.admit, request=request))
            if verdict == "run":
                return await upstream.call(name, arguments)
            if verdict != "wait" or not await self._pipeline.hold(
                caller, until, partial(self._is_pending, caller, request)
            ):
                raise RyvnaError(*_REFUSALS[verdict])

    async def _reach(self, caller: Caller, name: str) -> "Upstream":
        upstream = self._service.upstreams.serving(name)
        if upstream is None:
            raise gate.no_such_tool()
        self._pipeline.read(caller, partial(gate.require_grant, server=upstream.config.name))
        try:
            await upstream.ready()
        except RyvnaError:
            await self._pipeline.write(caller, partial(gate.note_unavailable, server=upstream.config.name))
            raise
        if name not in upstream.tools:
            raise gate.no_such_tool()
        return upstream

    async def _assess(self, upstream: "Upstream", name: str, arguments: dict[str, Any]) -> Request:
        config, patterns = upstream.config, self._service.upstreams.patterns
        assess = partial(patterns.assess, config.name, name, config.tier_override, arguments)
        if len(str(arguments)) <= _QUICK_CHARACTERS and (quick := assess(_QUICK_SECONDS)).danger != TOO_HARD:
            return quick
        return await trio.to_thread.run_sync(assess)

    def _is_pending(self, caller: Caller, request: Request) -> bool:
        approval = self._pipeline.read(caller, partial(approvals.find, request=request))
        return approval is not None and approval.state == "pending"


def _as_meant(arguments: dict[str, Any], listing: dict[str, Any]) -> dict[str, Any]:
    """Without what Gemini CLI adds to every tool, which may differ when it repeats an approved call."""
    declared = listing["inputSchema"]["properties"]
    return {key: value for key, value in arguments.items() if key != "wait_for_previous" or key in declared}
