"""Memory. Search runs first, so that what the others add does not swell the number searched."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import chain
from random import Random
from uuid import uuid4

from .. import text
from ..errors import expect
from ..interfaces import Call, Data
from ..rig import Client, Options, Rig, Scripts
from ..scenario import Scenario

_PAGE = 20


def search(rig: Rig) -> None:
    library = _library(rig)
    contents = list(library.values())
    holders = defaultdict(set)
    for memory_id, content in library.items():
        for word in content.split():
            holders[word].add(memory_id)
    for count in rig.rounds():
        scripts = [
            [
                client.call("memory_search", query=text.query(rig.random, content), limit=_PAGE)
                for content in rig.random.choices(contents, k=count)
            ]
            for client in rig.clients_of_one_account()
        ]
        for call, page in zip(chain(*scripts), chain(*rig.timed(scripts)), strict=True):
            query = call.arguments["query"]
            matches = set().union(*(holders[word] for word in query.split()))
            found = {result["memory_id"] for result in page["results"]}
            # A running server may hold other memories too, and those are not judged.
            expect(f"results without a word of {query!r}", (found & library.keys()) - matches, set())
            expect(f"results missing for {query!r}", max(0, min(_PAGE, len(matches)) - len(found)), 0)


def save(rig: Rig) -> None:
    for count in rig.rounds():
        scripts = _new_memories(rig, count)
        _check_stored(rig, scripts, rig.timed(scripts), version=1)


def edit(rig: Rig) -> None:
    for count in rig.rounds():
        scripts = _changes(rig, count, "memory_update", lambda: text.sentence(rig.random, 12, 40))
        _check_stored(rig, scripts, rig.timed(scripts), version=2)


def delete(rig: Rig) -> None:
    for count in rig.rounds():
        scripts = _changes(rig, count, "memory_delete", lambda: None)
        deleted = rig.timed(scripts)
        # A replay says what has become of the memory.
        for call, first, again in zip(
            chain(*scripts), chain(*deleted), chain(*rig.untimed(scripts)), strict=True
        ):
            found = (first["memory_id"], first["replayed"], again["current_version"])
            expect("id, replayed and version left", found, (call.arguments["memory_id"], False, None))


def _new_memories(rig: Rig, count: int) -> Scripts:
    return [[_memory(client, rig.random, str(uuid4())) for _ in range(count)] for client in rig.clients]


def _changes(rig: Rig, count: int, operation: str, content: Callable[[], str | None]) -> Scripts:
    """Calls that each change another memory, which is saved here."""
    return [
        [
            client.call(
                operation,
                memory_id=one["memory_id"],
                expected_version=1,
                content=content(),
                idempotency_key=str(uuid4()),
            )
            for one in saved
        ]
        for client, saved in zip(rig.clients, rig.untimed(_new_memories(rig, count)), strict=True)
    ]


def _check_stored(rig: Rig, scripts: Scripts, saved: list[list[Data]], version: int) -> None:
    expect(
        "version and replayed",
        {(one["version"], one["replayed"]) for one in chain(*saved)},
        {(version, False)},
    )
    reads = [
        [client.call("memory_get", memory_id=one["memory_id"]) for one in results]
        for client, results in zip(rig.clients, saved, strict=True)
    ]
    for call, memory in zip(chain(*scripts), chain(*rig.untimed(reads)), strict=True):
        expect("a memory read back", memory["content"], call.arguments["content"])


def _memory(client: Client, random: Random, idempotency_key: str) -> Call:
    return client.call("memory_save", content=text.sentence(random, 12, 40), idempotency_key=idempotency_key)


@cache
def _library(rig: Rig) -> dict[str, str]:
    """The content of the memories to search, by id. Fixed idempotency keys let a second run reuse them."""
    random, writers = Random(2), Options.clients
    calls = [_memory(rig.clients[0], random, f"bench-library-{n}") for n in range(rig.options.memories)]
    scripts = [calls[writer::writers] for writer in range(writers)]
    saved = zip(chain(*scripts), chain(*rig.untimed(scripts)), strict=True)
    return {result["memory_id"]: call.arguments["content"] for call, result in saved}


def _standard_search(options: Options) -> bool:
    return (options.clients, options.memories) == (Options.clients, Options.memories)


SCENARIOS = (
    Scenario(search, "Word search", {"mcp": 0.35}, standard=_standard_search),
    Scenario(save, "Memory save", {"mcp": 0.25}),
    Scenario(edit, "Memory edit", {"mcp": 0.2}),
    Scenario(delete, "Memory delete", {"mcp": 0.2}),
)
