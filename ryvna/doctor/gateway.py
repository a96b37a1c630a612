"""Each of the gateway's servers, started once."""

from collections.abc import Iterator
from dataclasses import replace

import trio

from ..core.gateway.states import State
from ..service.gateway import config_files
from ..service.gateway.config import ServerConfig
from ..service.settings import Settings
from .findings import Finding, ok, problem, warning

SECONDS = 10


def servers(settings: Settings) -> Iterator[Finding]:
    listed = list(config_files.load(settings.folder).servers.values())
    states = trio.run(_try_all, listed) if listed else {}
    for server in listed:
        subject, state = f"server {server.name}", states[server.name]
        if state.state == "ready":
            yield ok(subject, f"It answers. Tools: {len(state.tools)}.")
        else:
            advice = "Correct its entry, or run doctor with the variables that Ryvna runs with."
            yield problem(subject, state.detail.rstrip(".") + ".", advice)
        for tool, why in state.left_out:
            yield warning(subject, f"{tool} is left out: {why.rstrip('.')}.", "Tell the server's makers.")


async def _try_all(listed: list[ServerConfig]) -> dict[str, State]:
    from ..service.gateway.probe import try_server

    states = {}

    async def try_one(server: ServerConfig) -> None:
        states[server.name] = await try_server(
            replace(server, timeout_secs=min(server.timeout_secs, SECONDS))
        )

    async with trio.open_nursery() as nursery:
        for server in listed:
            nursery.start_soon(try_one, server)
    return states
