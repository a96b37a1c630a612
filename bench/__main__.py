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
from .errors import BenchError
from .interfaces import REVISIONS, Interface, Mcp, Rest
from .load import Load
from .results import Report, measure_idle, measure_path
from .rig import Options, Rig
from .scenarios import SCENARIOS

_KEYS_VARIABLE = "RYVNA_BENCH_KEYS"
_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, type=click.Choice(list(SCENARIOS)))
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
@click.option(
    "--url",
    help=f"Measure a running server, with the API keys in {_KEYS_VARIABLE}. "
    "This WRITES thousands of messages and memories to their account.",
)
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
    url: str | None,
    as_json: bool,
    markdown: bool,
) -> None:
    """Load-test a real Ryvna server on a fresh store, on the paths named or on all of them.

    Each is compared with the floor: the same HTTP stack returning the same bytes and doing nothing else.
    """
    try:
        report = _run(paths, over, revision, Options(clients, seconds, rounds, memories), url)
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    elif markdown:
        click.echo(tables.markdown(report))
    else:
        tables.print_tables(report)


def _run(paths: Sequence[str], over: str | None, revision: str, options: Options, url: str | None) -> Report:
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
                report.idle = measure_idle(server, options.seconds)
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
        for scenario in SCENARIOS.values():
            for interface in interfaces:
                if (not paths or scenario.name in paths) and over in (None, interface.name):
                    _say(f"{scenario.title} over {interface.name.upper()}")
                    report.paths.append(measure_path(rig, scenario, interface))
    return report


def _say(progress: str) -> None:
    click.echo(progress, err=True)


if __name__ == "__main__":
    main()
