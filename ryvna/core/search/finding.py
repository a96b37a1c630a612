"""A search from end to end. The index only suggests serials: what is served comes from the live memories."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from ryvna_storage import Key, Transaction

from ..memory.records import MEMORIES
from . import filters, index, ranking
from .analysis import Analyser, Word
from .excerpts import EXCERPT_CHARACTERS, excerpt
from .filters import Filter

# Models write a star when they want everything.
_NO_QUERY = ("", "*")

# Within all of these, the worst search takes about ten milliseconds.
_QUICK_QUERY_CHARACTERS = 200
_QUICK_LONG_CHARACTERS = 4000
_QUICK_POSTINGS = 500_000


class Hit(msgspec.Struct, gc=False):
    memory_id: str
    title: str | None
    excerpt: str
    truncated: bool
    tags: tuple[str, ...]
    version: int
    updated_at: datetime


def is_slow(tx: Transaction, account_id: str, query: str, tag_count: int) -> bool:
    totals = index.totals_of(tx, account_id)
    if query.strip() in _NO_QUERY:
        return tag_count > 1 and totals.memories * tag_count > _QUICK_POSTINGS
    return (
        len(query) > _QUICK_QUERY_CHARACTERS
        or totals.long_characters > _QUICK_LONG_CHARACTERS
        or totals.memories * (len(query.encode()) // 2 + tag_count) > _QUICK_POSTINGS
    )


def find(
    tx: Transaction, account_id: str, query: str, within: Filter, after: tuple[Any, ...], count: int
) -> Iterator[tuple[Key, Hit]]:
    """At least `count` hits, if there are so many, after the place `after`. Each comes with its own place."""
    analyser = index.analyser_of(tx)
    if query.strip() in _NO_QUERY:
        for place in filters.newest(tx, account_id, within, after or None):
            yield place, _hit(tx, account_id, place[1], analyser, {})
        return
    earlier = ranking.Basis(*after[2:]) if after else None
    serials, scores, weights, basis = ranking.match(tx, account_id, analyser, query, earlier)
    if within != filters.EVERYTHING:
        passes = np.isin(serials, filters.passing(tx, account_id, within)[1])
        serials, scores = serials[passes], scores[passes]
    for rank in ranking.best(serials, scores, after[:2] or None, count):
        yield rank + basis, _hit(tx, account_id, rank[1], analyser, weights)


def _hit(
    tx: Transaction, account_id: str, serial: int, analyser: Analyser, weights: Mapping[Word, int]
) -> Hit:
    memory = MEMORIES.require(tx, (account_id, serial))
    latest, text = memory.latest, memory.latest.text
    truncated = len(text.content) > EXCERPT_CHARACTERS
    shown = excerpt(text.content, analyser, weights) if truncated else text.content
    return Hit(memory.id, text.title, shown, truncated, text.tags, latest.version, latest.at)
