"""Ryvna and mcp-memory-service take turns at the same saves and searches: `python -m bench.peer`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import click

from . import peer_server, servers, text
from .errors import BenchError, expect
from .interfaces import REVISIONS, Call, Data, Interface, Mcp
from .load import Load
from .meaning import distinct_queries, english
from .model import install, model_option, wait_until_embedded
from .peer_server import NAME, Peer
from .rig import Options

_PAGE = 20
_SEARCHES_A_CLIENT = 8
_TARGETS = {"Save": 10, "Save, until embedded": None, "Search with the model": 5}
# No query has a word of its memory, so only a real model puts each first.
_PROBES = {
    "puppy": "My dog is a beagle",
    "espresso": "I drink coffee at breakfast",
    "airplane": "The flight lands at noon",
    "physician": "My doctor works at the hospital",
    "musician": "She plays guitar in a band",
}

# A path, and the calls a second of Ryvna and of the peer in one round.
Turn = tuple[str, float, float]


@dataclass(frozen=True)
class Side:
    load: Load
    interface: Interface
    keys: Sequence[str]

    def ask(self, operation: str, arguments: Sequence[Data]) -> tuple[list[Data], float]:
        """The clients share the calls. Returns their results, in order, and the calls a second."""
        calls = [Call(key, operation, each) for key, each in zip(cycle(self.keys), arguments)]
        requests, clients = list(map(self.interface.request, calls)), len(self.keys)
        started = time.perf_counter()
        answers = self.load.run([requests[client::clients] for client in range(clients)])
        rate = len(calls) / (time.perf_counter() - started)
        return [
            self.interface.data(call, answers[n % clients][n // clients]) for n, call in enumerate(calls)
        ], rate


class Match:
    def __init__(self, server: servers.Server, load: Load, peer: Peer, clients: int) -> None:
        self._server, self._peer = server, peer
        self._ours = Side(load, Mcp(load, REVISIONS[-1]), servers.make_keys(server.folder, clients))
        self._theirs = Side(peer.load, peer, [peer.key] * clients)
        self._saved: list[str] = []

    def save(self, contents: list[str]) -> list[Turn]:
        ours = [{"content": each, "idempotency_key": str(uuid4())} for each in contents]
        started = time.perf_counter()
        saved, answered = self._ours.ask("memory_save", ours)
        wait_until_embedded(self._server)
        embedded = len(contents) / (time.perf_counter() - started)
        read, _ = self._ours.ask("memory_get", [{"memory_id": each["memory_id"]} for each in saved])
        expect("the memories read back", [each["content"] for each in read], contents)
        _, theirs = self._theirs.ask("memory_store", [{"content": each} for each in contents])
        self._saved += contents
        self._peer.expect_stored(self._saved)
        return [("Save", answered, theirs), ("Save, until embedded", embedded, theirs)]

    def search(self, queries: Iterator[str]) -> Turn:
        count = _SEARCHES_A_CLIENT * len(self._ours.keys)
        asked = [{"query": query, "limit": _PAGE} for query in islice(queries, count)]
        pages, ours = self._ours.ask("memory_search", asked)
        expect("whether each search finds something", all(page["results"] for page in pages), True)
        pages, theirs = self._theirs.ask("memory_search", asked)
        expect(f"the pages of {NAME}", {page["text"].split()[0] for page in pages}, {"Found"})
        return "Search with the model", ours, theirs

    def expect_real_models(self) -> None:
        self.save(list(_PROBES.values()))
        asked = [{"query": query, "limit": 1} for query in _PROBES]
        (ours, _), (theirs, _) = (side.ask("memory_search", asked) for side in (self._ours, self._theirs))
        for (query, wanted), our, their in zip(_PROBES.items(), ours, theirs, strict=True):
            expect(f"whether Ryvna finds {query!r} by meaning", wanted in str(our["results"]), True)
            expect(f"whether {NAME} finds {query!r} by meaning", wanted in their["text"], True)


@click.command(context_settings={"show_default": True})
@click.argument(
    "environment", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
)
@click.option("--clients", type=click.IntRange(1, 50), default=Options.clients, help="At once.")
@click.option("--memories", type=click.IntRange(min=100), default=5000, help="Saved, and then searched.")
@click.option("--rounds", type=click.IntRange(1, 100), default=5, help="Turns that the two take.")
@model_option
def main(environment: Path, clients: int, memories: int, rounds: int, model: str | None) -> None:
    """Compare Ryvna with the mcp-memory-service[sqlite] that is installed in the virtual ENVIRONMENT."""
    try:
        version = peer_server.version(environment)
        turns = list(_play(environment, clients, memories, rounds, model))
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(
        f"Calls a second over MCP, with {clients} clients and {memories:,} memories, in {rounds} rounds.\n"
    )
    click.echo(f"| Path | Ryvna | {NAME} {version} | Times | Range | Target |  |\n| --- |{' --: |' * 6}")
    for path, target in _TARGETS.items():
        ours, theirs = zip(*(rates for name, *rates in turns if name == path), strict=True)
        ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
        verdict = f"≥ {target} | {'met' if median(ratios) >= target else 'missed'}" if target else " | "
        click.echo(
            f"| {path} | {median(ours):,.0f} | {median(theirs):,.0f} | {median(ratios):.1f} "
            f"| {min(ratios):.1f}–{max(ratios):.1f} | {verdict} |"
        )


def _play(environment: Path, clients: int, memories: int, rounds: int, source: str | None) -> Iterator[Turn]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="ryvna-bench-")))
        server = stack.enter_context(servers.start_ryvna(folder))
        model = install(server, source)
        peer = stack.enter_context(peer_server.start_peer(environment, folder / "peer", model))
        match = Match(server, stack.enter_context(closing(Load(server.url))), peer, clients)
        match.expect_real_models()
        random, words = Random(1), english(model)
        contents = [text.sentence(random, 12, 40, words) for _ in range(memories - len(_PROBES))]
        for number in range(rounds):
            click.echo(f"Saving, round {number + 1}", err=True)
            yield from match.save(contents[number::rounds])
        click.echo("Searching", err=True)
        queries = distinct_queries(random, contents)
        match.search(queries)  # To warm up.
        for _ in range(rounds):
            yield match.search(queries)


if __name__ == "__main__":
    main()
