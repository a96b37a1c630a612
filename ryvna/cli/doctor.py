"""Each check yields findings, and one that fails does not stop the others."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Literal

import click

from ..core.errors import RyvnaError
from ..core.gateway.states import State
from ..service.gateway import config_files
from ..service.gateway.config import ServerConfig
from ..service.settings import Settings
from .operator import data_dir_option, settings
from .output import json_option, report


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    advice: str = ""


@click.command()
@data_dir_option
@json_option
def doctor(as_json: bool) -> None:
    """Check the installation, and try each of the gateway's servers."""
    findings = list(_findings())
    lines = (f"{each.level:8}{each.subject}: {each.message} {each.advice}".rstrip() for each in findings)
    report(as_json, [asdict(each) for each in findings], "\n".join(lines))
    if problems := sum(each.level == "problem" for each in findings):
        raise click.ClickException(f"Found {problems} problem{'s' * (problems > 1)}.")


def _findings() -> Iterator[Finding]:
    try:
        chosen = settings()
    except RyvnaError as error:
        yield Finding("problem", "settings", error.message, "Correct it to see the other checks.")
        return
    for subject, check in _CHECKS.items():
        try:
            yield from check(chosen)
        except (RyvnaError, OSError) as error:
            yield Finding("problem", subject, error.message if isinstance(error, RyvnaError) else str(error))


def _data_folder(chosen: Settings) -> Iterator[Finding]:
    if (chosen.folder / "store").exists():
        yield Finding("ok", "data folder", chosen.data_dir)
    else:
        advice = "Check --data-dir and RYVNA_DATA_DIR, or run `ryvna serve`."
        yield Finding("warning", "data folder", f"There is no store in {chosen.folder}.", advice)


def _gateway(chosen: Settings) -> Iterator[Finding]:
    import trio

    servers = list(config_files.load(chosen.folder).servers.values())
    states = trio.run(_try_all, servers)
    for server in servers:
        subject, state = f"server {server.name}", states[server.name]
        if state.state == "ready":
            yield Finding("ok", subject, f"It answers. Tools: {len(state.tools)}.")
        else:
            advice = "Correct its entry, or run doctor with the variables that Ryvna runs with."
            yield Finding("problem", subject, state.detail.rstrip(".") + ".", advice)
        for tool, why in state.left_out:
            yield Finding(
                "warning", subject, f"{tool} is left out: {why.rstrip('.')}.", "Tell the server's makers."
            )


async def _try_all(servers: list[ServerConfig]) -> dict[str, State]:
    import trio

    from ..service.gateway.probe import try_server

    states = {}

    async def try_one(server: ServerConfig) -> None:
        states[server.name] = await try_server(server)

    async with trio.open_nursery() as nursery:
        for server in servers:
            nursery.start_soon(try_one, server)
    return states


_CHECKS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "data folder": _data_folder,
    "gateway": _gateway,
}
