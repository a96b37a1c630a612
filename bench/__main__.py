"""The command line: `python -m bench`."""

import os
import platform
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec

from . import machine, servers, tables
from .backup import measure_backup
from .binary import measure_binary
from .command import measure_command
from .errors import BenchError
from .fairness import measure_fairness
from .gateway import measure_gateway, measure_hung
from .imports import measure_import
from .interfaces import REVISIONS, Interface, Mcp, Rest
from .load import Load
from .meaning import measure_meaning
from .model import model_option
from .notices import measure_notices
from .oauth import measure_oauth
from .pages import measure_pages
from .receivers import measure_channel, measure_idle_receiver, measure_waiting
from .results import Report, measure_idle, measure_path
from .rig import Options, Rig
from .scenarios import SCENARIOS
from .sign_ins import measure_flood
from .transfers import measure_transfers

_KEYS_VARIABLE = "RYVNA_BENCH_KEYS"
_COUNT = click.IntRange(min=1)
# These need a server of the benchmark's own. They run first, while its heap has no room to spare.
_FIGURES = {
    "transfer": measure_transfers,
    "command": measure_command,
    "flood": measure_flood,
    "oauth": measure_oauth,
    "pages": measure_pages,
    "channel": measure_channel,
    "idle_receiver": measure_idle_receiver,
    "waiting": measure_waiting,
    "notices": measure_notices,
    "import": measure_import,
    "gateway": measure_gateway,
    "hung": measure_hung,
    "backup": measure_backup,
    "fairness": measure_fairness,
    "binary": measure_binary,
}


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, type=click.Choice([*SCENARIOS, *_FIGURES, "meaning"]))
@click.option("--over", type=click.Choice(["mcp", "rest"]), help="Only this interface.")
@click.option("--revision", type=click.Choice(REVISIONS), default=REVISIONS[-1], help="Of MCP.")
@click.option("--clients", type=_COUNT, default=Options.clients, help="Keep-alive clients at once.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600, min_open=True),
    default=float(Options.seconds),
    help="How long Ryvna is timed on each path, and watched while idle.",
)
@click.option("--rounds", type=_COUNT, default=Options.rounds, help="Turns that Ryvna and the floor take.")
@click.option("--memories", type=_COUNT, default=Options.memories, help="How many are searched.")
@click.option("--contacts", type=click.IntRange(1, 200), default=Options.contacts, help="Of each account.")
@click.option(
    "--mebibytes", type=click.IntRange(1, 100), default=Options.mebibytes, help="Of the file moved."
)
@click.option(
    "--url",
    help=f"Measure a running server, with the API keys in {_KEYS_VARIABLE}. "
    "This WRITES thousands of messages and memories to their account.",
)
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
def main(
    paths: Sequence[str],
    over: str | None,
    revision: str,
    clients: int,
    seconds: float,
    rounds: int,
    memories: int,
    contacts: int,
    mebibytes: int,
    url: str | None,
    model: str | None,
    as_json: bool,
    markdown: bool,
) -> None:
    """Load-test a real Ryvna server on a fresh store, on the paths named or on all of them.

    Each is compared with the floor: the same HTTP stack returning the same bytes and doing nothing else.
    """
    on_own_store = {*_FIGURES, "meaning", *(name for name, one in SCENARIOS.items() if one.needs_contacts)}
    if url and (named := on_own_store.intersection(paths)):
        raise click.UsageError(f"{min(named)} cannot be measured with --url.")
    chosen = set(paths) or {*SCENARIOS, *_FIGURES, "meaning"} - (on_own_store if url else {"binary"})
    if sys.platform != "linux":
        chosen -= {
            "transfer",
            "flood",
            "pages",
            "channel",
            "idle_receiver",
            "waiting",
            "hung",
            "backup",
            "meaning",
        }
    try:
        options = Options(clients, seconds, rounds, memories, contacts, mebibytes)
        report = _run(chosen, over, revision, options, url, model)
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    elif markdown:
        click.echo(tables.markdown(report))
    else:
        tables.print_tables(report)


def _run(
    paths: set[str], over: str | None, revision: str, options: Options, url: str | None, model: str | None
) -> Report:
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    report = Report(f"{system}, Python {platform.python_version()}", revision, options, None, [], [])
    needed = max(2, options.clients)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="ryvna-bench-")))
        if url is None:
            _say("Starting a server and making keys")
            server = stack.enter_context(servers.start_ryvna(folder))
            url, keys = server.url, servers.make_keys(folder, needed)
            if sys.platform == "linux":
                report.figures = measure_idle(server, options.seconds)
                report.disk_sync_ms = 1000 * machine.sync_seconds(folder)
        else:
            keys = os.environ.get(_KEYS_VARIABLE, "").replace(",", " ").split()
            if len(keys) < needed:
                raise BenchError(f"{_KEYS_VARIABLE} must hold {needed} API keys, and has {len(keys)}.")
            _say("This writes messages and memories to the running server, and does not remove them.")
        ryvna = stack.enter_context(closing(Load(url)))
        floor = stack.enter_context(closing(Load(stack.enter_context(servers.start_floor(folder)).url)))
        rest = Rest(ryvna)
        interfaces: list[Interface] = [Mcp(ryvna, revision), rest]
        rig = Rig(ryvna, floor, rest, keys, options)
        for name, measure in _FIGURES.items():
            if name in paths:
                _say(f"Measuring: {name}")
                report.figures += measure(rig, server)
        scenarios = [scenario for scenario in SCENARIOS.values() if scenario.name in paths]
        if any(scenario.needs_contacts for scenario in scenarios):
            handles = {client.handle for client in rig.clients}
            rig.contacts = servers.make_contacts(folder, handles, options.contacts)
        for scenario in scenarios:
            for interface in interfaces:
                if over in (None, interface.name):
                    _say(f"{scenario.title} over {interface.name.upper()}")
                    report.paths.append(measure_path(rig, scenario, interface))
        if "meaning" in paths:
            _say("Search with the model, which first fills two more servers")
            path, figures = measure_meaning(rig, server, revision, model)
            report.paths.append(path)
            report.figures += figures
    return report


def _say(progress: str) -> None:
    click.echo(progress, err=True)


if __name__ == "__main__":
    main()
