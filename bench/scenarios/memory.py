"""Memory. Search runs first, so that what `save` adds does not swell the number searched."""

from collections import defaultdict
from functools import cache
from itertools import chain
from random import Random
from uuid import uuid4

from .. import text
from ..errors import expect
from ..interfaces import Call
from ..rig import Client, Options, Rig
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
            for client in _one_account(rig)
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
        scripts = [
            [_memory(client, rig.random, str(uuid4())) for _ in range(count)] for client in rig.clients
        ]
        saved = rig.timed(scripts)
        expect(
            "version and replayed", {(one["version"], one["replayed"]) for one in chain(*saved)}, {(1, False)}
        )
        reads = [
            [client.call("memory_get", memory_id=one["memory_id"]) for one in results]
            for client, results in zip(rig.clients, saved, strict=True)
        ]
        for call, memory in zip(chain(*scripts), chain(*rig.untimed(reads)), strict=True):
            expect("a memory read back", memory["content"], call.arguments["content"])


def _memory(client: Client, random: Random, idempotency_key: str) -> Call:
    return client.call("memory_save", content=text.sentence(random, 12, 40), idempotency_key=idempotency_key)


def _one_account(rig: Rig) -> list[Client]:
    """As many clients as the rig has, all of one account, sharing keys if they must."""
    own = [client for client in rig.clients if client.account_id == rig.clients[0].account_id]
    return [own[place % len(own)] for place in range(len(rig.clients))]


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
)
