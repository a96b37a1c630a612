"""Search with the model: its speed and memory, and how a search's cost grows with the memories."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from random import Random
from statistics import median

import msgspec

from ryvna.core.errors import RyvnaError
from ryvna.service.model import model_files

from . import machine, text
from .errors import BenchError, expect
from .filling import add_memories, borrow_vectors
from .interfaces import Mcp
from .load import Load
from .model import install, wait_until_embedded, wait_until_loaded
from .results import Figure, PathResult, figure, measure_path
from .rig import Options, Rig, Scripts
from .scenario import Scenario
from .servers import Server

_PAGE = 20
_GROWTH_CALLS = 5
_MOST_GROWTH = 3
_MOST_MB = 200
_LEAST_RATIO = 0.12
_TRIES = 1000
# The first memory, and the only one with these tags.
_PROBE, _PROBE_TAGS = "My dog is a beagle", ["probe"]


def measure_meaning(
    main: Rig, server: Server, revision: str, source: str | None
) -> tuple[PathResult, list[Figure]]:
    size, model = main.options.memories, _fetch(server.folder, source)
    standard = (main.options.clients, size) == (Options.clients, Options.memories)
    words = english(model)
    contents = [_PROBE, *(text.sentence(main.random, 12, 40, words) for _ in range(10 * size - 1))]
    memories = [{"content": each, "tags": _PROBE_TAGS if each == _PROBE else []} for each in contents]
    queries = distinct_queries(main.random, contents[:size])
    with ExitStack() as stack:
        (small, small_server), (large, large_server) = sites = [
            stack.enter_context(main.apart(server.folder / name)) for name in ("fewer", "more")
        ]
        for (rig, own), count in zip(sites, (size, 10 * size), strict=True):
            rig.interface = Mcp(stack.enter_context(closing(Load(own.url))), revision)
            add_memories(own.folder, rig.clients[0].handle, memories[:count])
        by_words = _growth(small, large, queries)

        install(small_server, str(model))
        wait_until_embedded(small_server)
        borrow_vectors(large_server.folder, small_server.folder, large.clients[0].handle)
        install(large_server, str(model))
        for rig, _ in sites:
            wait_until_loaded(rig, query="pet", tags=_PROBE_TAGS)

        def meaning(rig: Rig) -> None:
            for count in rig.rounds():
                pages = chain(*rig.timed(_searches(rig, list(islice(queries, count * len(rig.clients))))))
                expect("whether every search finds something", all(page["results"] for page in pages), True)

        scenario = Scenario(
            meaning, "Search with the model", {"mcp": _LEAST_RATIO}, standard=lambda _: standard
        )
        path = measure_path(small, scenario, small.interface)
        with_model = _growth(small, large, queries)
        megabytes = machine.memory_bytes(small_server.pid) / 1e6

    most_mb, most_growth = (_MOST_MB, _MOST_GROWTH) if standard else (None, None)
    larger = f"among {10 * size:,} memories, over {size:,}"
    return path, [
        figure("model_memory", f"Memory with the model and {size:,} memories", megabytes, "MB", most_mb),
        figure("growth_words", f"A search by words {larger}", by_words, "times", most_growth),
        figure("growth_model", f"A search with the model {larger}", with_model, "times", most_growth),
    ]


def _fetch(folder: Path, source: str | None) -> Path:
    try:
        model_files.install(folder, Path(source) if source else None, lambda done: None)
    except RyvnaError as error:
        raise BenchError(error.message) from error
    return model_files.folder_in(folder)


def english(model: Path) -> list[str]:
    """The model's own words, commonest first. Search would skip the model's part for made-up ones."""
    known = msgspec.json.decode((model / model_files.TOKENIZER.name).read_bytes())["model"]["vocab"]
    return text.vocabulary(
        word for word in sorted(known, key=known.get) if word.isascii() and word.isalpha() and len(word) > 3
    )


def distinct_queries(random: Random, contents: Sequence[str]) -> Iterator[str]:
    """None twice, since the encoder keeps what it has read lately."""
    asked = {""}
    while True:
        tries = (text.query(random, random.choice(contents)) for _ in range(_TRIES))
        if not (query := next((each for each in tries if each not in asked), None)):
            raise BenchError("There are too few memories for so many different queries.")
        asked.add(query)
        yield query


def _searches(rig: Rig, queries: Sequence[str]) -> Scripts:
    clients = rig.clients_of_one_account()
    return [
        [client.call("memory_search", query=query, limit=_PAGE) for query in queries[place :: len(clients)]]
        for place, client in enumerate(clients)
    ]


def _growth(small: Rig, large: Rig, queries: Iterator[str]) -> float:
    ratios = []
    for _ in range(1 + small.options.rounds):
        asked = list(islice(queries, _GROWTH_CALLS * len(small.clients)))
        fewer, more = (rig.timed_alone(_searches(rig, asked)).seconds for rig in (small, large))
        ratios.append(more / fewer)
    return median(ratios[1:])
