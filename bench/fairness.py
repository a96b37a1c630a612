"""What one account's heaviest work costs another, and the longest that anything holds the event loop."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from itertools import chain
from random import Random
from typing import IO

import msgspec

from ryvna.core.limits import MEMORY_CHARACTERS

from . import filling, servers, text, watched
from .errors import expect
from .fairness_requests import largest_requests
from .imports import import_by_dashboard
from .person import Person
from .results import Figure, figure, percentile_ms
from .rig import Rig
from .watched import Step

_MOST_P99_MS = 50
_MOST_STEP_MS = 20
_AT_ONCE = 8
_CALLS_EVERY_SECONDS = 0.005
_LINK = re.compile(r'href="(/(?!static/)[^"#?]*)["#?]')
_ID = re.compile(r"[a-z]+_[0-9A-Za-z_-]{16,}")

Work = Callable[[Person, Random], object]


def measure_fairness(rig: Rig, server: servers.Server) -> list[Figure]:
    folder, options = server.folder / "fairness", rig.options
    with (
        rig.apart(folder, program=(sys.executable, "-m", "bench.watched")) as (other, server),
        (folder / watched.NOTES).open("rb") as notes,
    ):
        filled = filling.fill(folder, options.memories, rig.random)
        long = [
            text.sentence(rig.random, 6000, 6000)[:MEMORY_CHARACTERS] for _ in range(options.memories // 50)
        ]
        filling.add_memories(folder, "me", [{"content": each} for each in long])
        person = partial(Person, server.url, servers.make_key(folder, "me"), filled.cookie)
        notes.read()
        with closing(person()) as me:
            groups = {
                "First visit of each page": _during(notes, _visits(me)),
                "Each page again": _during(notes, _visits(me)),
                "The largest requests": _during(notes, largest_requests(me, rig.random)),
            }
        figures = []
        for title, (threads, work) in _loads(rig, server, long).items():
            latencies = _meanwhile(other, person, threads, work)
            p99 = percentile_ms(latencies, 99)
            figures.append(figure(f"fair {title}", f"{title}: another's inbox p99", p99, "ms", _MOST_P99_MS))
            groups[title] = _during(notes, iter([""]))
    collections = [each for each in chain(*groups.values()) if each.task.startswith(watched.COLLECTION)]
    for title, steps in (groups | {"Garbage collection": collections}).items():
        figures += _longest(title, steps or [Step("none over 1 ms", 0, 0)])
    return figures


def _longest(title: str, steps: list[Step]) -> list[Figure]:
    busiest, wall = max(steps, key=lambda step: step.cpu_seconds), max(step.seconds for step in steps)
    return [
        figure(f"step {title}", f"{title}: longest step", 1000 * wall, "ms", _MOST_STEP_MS),
        figure(
            f"step_cpu {title}",
            f"In CPU time, {busiest.task}",
            1000 * busiest.cpu_seconds,
            "ms",
            _MOST_STEP_MS,
        ),
    ]


def _during(notes: IO[bytes], requests: Iterator[str]) -> list[Step]:
    """The steps noted by the time each of those has been answered, named by their task and by it."""
    return [
        Step(f"{step.task.rpartition('.')[2]} {name}".strip(), step.seconds, step.cpu_seconds)
        for name in requests
        for step in msgspec.json.Decoder(Step).decode_lines(notes.read())
    ]


def _visits(me: Person) -> Iterator[str]:
    """One page of each kind that links lead to."""
    found = {path: path for path in ("/", "/connect", "/api/v1/openapi.json")}
    paths = list(found)
    for path in paths:
        answer = me.load.one(me.load.request("GET", path, me.browser))
        expect(f"whether {path} is refused", answer.status >= 400, False)
        for link in _LINK.findall(answer.body.decode()):
            if (kind := _ID.sub("ID", link)) not in found:
                found[kind] = link
                paths.append(link)
        yield _ID.sub("ID", path)


def _loads(rig: Rig, server: servers.Server, long: list[str]) -> dict[str, tuple[int, Work]]:
    """Each kind of work, and how many do it at once."""
    data, path = rig.random.randbytes(rig.options.mebibytes << 18), server.folder / "mem0.json"
    notes = [{"memory": f"{text.sentence(rig.random, 8, 20)} {n}"} for n in range(2 * rig.options.memories)]
    path.write_text(json.dumps(notes))
    servers.make_keys(server.folder, 1, "importer")

    def search(characters: int, me: Person, random: Random) -> None:
        query = (
            text.query(random, random.choice(long)) if not characters else random.choice(long)[:characters]
        )
        expect(
            "whether a search finds", bool(me.call("memory_search", query=query, limit=100)["results"]), True
        )

    def export(me: Person, _: Random) -> None:
        with me.stream("POST", "/settings/export") as archive:
            expect("the end of an export", archive.read()[-22:-18], b"PK\5\6")

    return {
        "No load": (1, lambda *_: time.sleep(_CALLS_EVERY_SECONDS)),
        "Word searches": (_AT_ONCE, partial(search, 0)),
        "Long searches": (_AT_ONCE, partial(search, 1000)),
        "Long saves": (_AT_ONCE, lambda me, random: me.call("memory_save", content=random.choice(long))),
        "Exports": (_AT_ONCE // 2, export),
        "Imports": (1, lambda *_: import_by_dashboard(server, path)),
        "Uploads": (_AT_ONCE // 2, lambda me, _: me.upload(data)),
    }


def _meanwhile(other: Rig, person: Callable[[], Person], threads: int, work: Work) -> list[float]:
    until, latencies = time.perf_counter() + other.options.seconds, list[float]()

    def flat_out(number: int) -> None:
        with closing(person()) as me:
            work(me, random := Random(number))
            while time.perf_counter() < until:
                work(me, random)

    with ThreadPoolExecutor(threads) as pool:
        working = [pool.submit(flat_out, number) for number in range(threads)]
        while not latencies or wait(working, _CALLS_EVERY_SECONDS).not_done:
            latencies += other.timed_alone([[other.clients[0].call("connection_inbox_get")]]).latencies
        for each in working:
            each.result()
    return latencies
