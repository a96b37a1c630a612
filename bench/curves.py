"""How rate and latency change with the clients and with the backlog: `python -m bench.curves`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import click
from msgspec.structs import replace

from ryvna.core.identity import credentials
from ryvna.core.identity.records import as_owner
from ryvna.core.ids import digest
from ryvna.service.folder import open_store

from . import filling, servers, text
from .curves_chart import FLOOR, Point, draw
from .errors import BenchError, expect
from .interfaces import REVISIONS, Call, Data, Mcp, Rest
from .load import Load
from .results import percentile_ms
from .rig import Client, Options, Rig, Timing
from .scenarios.messages import time_acks

_PAGE = 20
_CLIENTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_BACKLOGS = (_PAGE, 100, 1000, 10_000)
# With fewer for each client, a round would be mostly its start and its end.
_LEAST_CALLS = 4
_PATHS = ("Send", f"Inbox page of {_PAGE}", "ACK")


@click.command(context_settings={"show_default": True})
@click.argument("chart", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option("--clients", type=click.IntRange(min=2), default=_CLIENTS[-1], help="The most at once.")
@click.option("--backlog", type=click.IntRange(min=_PAGE), default=_BACKLOGS[-1], help="The most an inbox.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="For each point.")
@click.option("--calls", type=click.IntRange(min=1), default=320, help="Of each path in a round.")
def main(chart: Path, clients: int, backlog: int, rounds: int, calls: int) -> None:
    """Measure a real server over MCP, print the points, and draw them in the SVG file CHART."""
    crowds, backlogs = [n for n in _CLIENTS if n <= clients], [n for n in _BACKLOGS if n <= backlog]
    click.echo("path\tclients\tbacklog\tcalls/s\tp50 ms\tp99 ms")
    try:
        by_clients = _curve([(crowd, _PAGE) for crowd in crowds], rounds, calls)
        by_backlog = _curve([(min(clients, Options.clients), waiting) for waiting in backlogs], rounds, calls)
        draw(by_clients, by_backlog, chart)
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error


def _curve(loads: Sequence[tuple[int, int]], rounds: int, calls: int) -> list[Point]:
    """On a fresh server, for each number of clients and of messages that wait in every inbox."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="ryvna-bench-")))
        ryvna, floor = (
            stack.enter_context(closing(Load(stack.enter_context(start(folder)).url)))
            for start in (servers.start_ryvna, servers.start_floor)
        )
        most = max(clients for clients, _ in loads)
        rig = Rig(ryvna, floor, Rest(ryvna), servers.make_keys(folder, most), Options(clients=most))
        rig.interface = Mcp(ryvna, REVISIONS[-1])
        points, filled = [], 0
        for clients, backlog in loads:
            _fill(rig, folder, backlog - filled)
            filled = backlog
            count = max(_LEAST_CALLS, calls // clients)
            for path, timings in _measure(rig, rig.clients[:clients], backlog, rounds, count):
                latencies = [latency for timing in timings for latency in timing.latencies]
                figures = (
                    median(each.rate for each in timings),
                    *(percentile_ms(latencies, p) for p in (50, 99)),
                )
                points.append(Point(path, clients, backlog, *figures))
                click.echo("{}\t{}\t{}\t{:.0f}\t{:.2f}\t{:.2f}".format(*points[-1]))
        return points


def _fill(rig: Rig, folder: Path, count: int) -> None:
    """By the operation itself but without HTTP, which would take too long."""
    with open_store(folder / "data") as store:
        for client in rig.clients:
            with store.write() as tx:
                holder = credentials.look_up(tx, digest(client.key))
                sender = replace(
                    as_owner(tx, datetime.now(UTC), holder.account), connection=holder.connection
                )
                for _ in range(count):
                    body = text.sentence(rig.random, 8, 20)
                    filling.call(sender, "connection_message_send", to=client.peer.id, body=body)


def _measure(
    rig: Rig, clients: list[Client], backlog: int, rounds: int, count: int
) -> Iterator[tuple[str, list[Timing]]]:
    rig.measured = []
    for _ in range(1 + rounds):
        _round(rig, clients, backlog, count)
    kept = rig.measured[len(_PATHS) :]
    for place, path in enumerate(_PATHS):
        yield path, [each.ryvna for each in kept[place :: len(_PATHS)]]
    yield FLOOR, [each.floor for each in kept[1 :: len(_PATHS)]]


def _round(rig: Rig, clients: list[Client], backlog: int, count: int) -> None:
    """As many messages are acknowledged as are sent, so the backlog ends as it began."""

    def message(sender: Client) -> Call:
        body = text.sentence(rig.random, 8, 20)
        return sender.call(
            "connection_message_send", to=sender.peer.id, body=body, idempotency_key=str(uuid4())
        )

    def acknowledge(reader: Client, page: Data) -> Call:
        return reader.call("connection_inbox_ack", receipt=page["receipt"])

    readers = [client.peer for client in clients]
    rig.timed([[message(client) for _ in range(count)] for client in clients])
    read = rig.timed(
        [[each.call("connection_inbox_get", limit=_PAGE) for _ in range(count)] for each in readers]
    )
    expect("the size of a page", {len(page["messages"]) for page in chain(*read)}, {_PAGE})
    time_acks(rig, readers, count, "connection_inbox_get", acknowledge, backlog)


if __name__ == "__main__":
    main()
