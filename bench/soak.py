"""A long mixed run, which fails on a wrong answer, a logged error or a leak: `python -m bench.soak`."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import click

from ryvna.service.folder import open_store

from . import machine, servers
from .errors import BenchError
from .person import Person
from .soak_habits import HABITS

# Each gauge, and by how much its median may rise from the second quarter of the run to the last.
_SLACK = {"Memory, MB": 3, "Descriptors": 2, "Threads": 2, "Reader slots": 1}
_LOGGED = re.compile(r"^\S+ \S+ (WARNING|ERROR|CRITICAL) |^Traceback|^Exception ignored|Warning: ", re.M)


@click.command(context_settings={"show_default": True})
@click.option("--minutes", type=click.FloatRange(0, 240, min_open=True), default=20.0)
def main(minutes: float) -> None:
    """Keep a real Ryvna server busy with clients that also vanish in mid-call, and see that it stays level."""
    try:
        with TemporaryDirectory(prefix="ryvna-soak-") as folder, servers.start_ryvna(Path(folder)) as server:
            samples = list(_soak(server, time.monotonic() + 60 * minutes))
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{len(samples):,} rounds in {minutes:g} minutes, with no wrong answer and no logged error.")
    click.echo(f"{'':14}{'Early':>8}{'Late':>8}{'Peak':>8}")
    quarter, risen = len(samples) // 4, []
    for (name, slack), values in zip(_SLACK.items(), zip(*samples, strict=True), strict=True):
        early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
        click.echo(f"{name:14}{early:8.1f}{late:8.1f}{max(values):8.1f}")
        risen += [name] * (late > early + slack)
    if risen:
        raise click.ClickException(f"Not level: {'; '.join(risen)}")


def _soak(server: servers.Server, until: float) -> Iterator[tuple[float, ...]]:
    """The gauges after each round. One habit waits for a second in every round, and so sets the pace."""
    with ExitStack() as stack:
        people, habits, random, rounds = [], [], Random(0), 0
        for number, habit in enumerate(HABITS):
            keys = servers.make_keys(server.folder, 2, f"soak{number}x")
            cookie = servers.sign_in(server.folder, f"soak{number}x0")
            me, peer = (stack.enter_context(closing(Person(server.url, key, cookie))) for key in keys)
            people += [me, peer]
            habits.append(habit(me, peer, Random(number)))
        store = stack.enter_context(open_store(server.folder / "data"))
        pool = stack.enter_context(ThreadPoolExecutor(len(habits)))
        while (rounds := rounds + 1) <= 4 or time.monotonic() < until:
            for person in people:
                person.interface = random.choice((person.mcp, person.rest))
            try:
                list(pool.map(next, habits))
            finally:
                if _LOGGED.search(log := (server.folder / "ryvna.log").read_text()):
                    raise BenchError(f"The server logged an error:\n{log}")
            yield (
                machine.memory_bytes(server.pid) / 1e6,
                machine.count(server.pid, "fd"),
                machine.count(server.pid, "task"),
                store.reader_slots(server.pid),
            )


if __name__ == "__main__":
    main()
