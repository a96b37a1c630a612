"""A search from end to end. The index only suggests serials: what is served comes from the live memories."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from ryvna_storage import Damaged, Key, Transaction

from ..calls.paging import invalid_cursor
from ..memory.records import MEMORIES, Memory
from . import filters, index, ranking
from .excerpts import EXCERPT_CHARACTERS, excerpt
from .filters import Filter
from .keys import Numbers
from .meaning import Fused, Meaning, fuse, understand

# Models write a star when they want everything.
_NO_QUERY = ("", "*")

# Within all of these, the worst search takes about ten milliseconds.
_QUICK_QUERY_CHARACTERS = 200
_QUICK_LONG_CHARACTERS = 4000
_QUICK_POSTINGS = 500_000
_QUICK_VECTORS = 500


class Hit(msgspec.Struct, gc=False):
    memory_id: str
    title: str | None
    excerpt: str
    truncated: bool
    tags: tuple[str, ...]
    version: int
    updated_at: datetime


def has_words(query: str) -> bool:
    return query.strip() not in _NO_QUERY


def is_slow(tx: Transaction, account_id: str, query: str, tag_count: int, meaning: Meaning | None) -> bool:
    totals = index.totals_of(tx, account_id)
    if not has_words(query):
        return tag_count > 1 and totals.memories * tag_count > _QUICK_POSTINGS
    return (
        len(query) > _QUICK_QUERY_CHARACTERS
        or totals.long_characters > _QUICK_LONG_CHARACTERS
        or totals.memories * (len(query.encode()) // 2 + tag_count) > _QUICK_POSTINGS
        or bool(
            meaning and meaning.matrix(account_id).backlog(meaning.progress(tx, account_id)) > _QUICK_VECTORS
        )
    )


class Search:
    def __init__(
        self, tx: Transaction, account_id: str, query: str, within: Filter, meaning: Meaning | None
    ) -> None:
        self._tx, self._account_id, self._query, self._within, self._meaning = (
            tx,
            account_id,
            query,
            within,
            meaning,
        )
        self._analyser = index.analyser_of(tx)
        self._matches: ranking.Matches | None = None
        self._fused: Fused | None = None

    def hits(self, after: tuple[Any, ...], count: int) -> Iterator[tuple[Key, Hit]]:
        """The hits after the place `after`, each with its own place. They are ranked `count` at a time."""
        tx, account_id = self._tx, self._account_id
        if not has_words(self._query):
            for place in filters.newest(tx, account_id, self._within, after or None):
                yield from self._at(place, place[1])
            return
        serials, scores, basis = self._scored(ranking.Basis(*after[2:]) if after else None)
        below = after[:2] or None
        while ranks := ranking.best(serials, scores, below, count):
            for below in ranks:
                yield from self._at(below + basis, below[1])

    def _at(self, place: Key, serial: int) -> list[tuple[Key, Hit]]:
        # The matrix still has rows for some memories that have gone.
        look_up = MEMORIES.get if self._fused else MEMORIES.require
        try:
            memory = look_up(self._tx, (self._account_id, serial))
        except Damaged as damaged:
            self._tx.pass_over(damaged)
            return []
        return [(place, self._hit(memory))] if memory else []

    def _scored(self, earlier: ranking.Basis | None) -> tuple[Numbers, Numbers, ranking.Basis]:
        tx, account_id = self._tx, self._account_id
        matches, passing = ranking.match(tx, account_id, self._analyser, self._query, earlier), None
        if self._within != filters.EVERYTHING:
            passing = filters.passing(tx, account_id, self._within)[1]
            passes = np.isin(matches.serials, passing)
            matches = matches._replace(serials=matches.serials[passes], scores=matches.scores[passes])
        self._matches = matches
        if self._meaning and (earlier is None or earlier.best_steps):
            self._fuse(self._meaning, matches, passing)
        elif matches.basis.best_steps:
            raise invalid_cursor()  # The model was removed since the first page.
        scored = self._fused or matches
        return scored.serials, scored.scores, self._matches.basis

    def _fuse(self, meaning: Meaning, matches: ranking.Matches, passing: Numbers | None) -> None:
        query = understand(meaning.encoder.read(self._query), self._analyser, matches.rarity)
        if query is None:
            return
        progress = meaning.progress(self._tx, self._account_id)
        if not matches.basis.best_steps:
            basis = matches.basis.with_meaning(matches.scores, progress.through)
            self._matches = matches = matches._replace(basis=basis)
        rows = meaning.matrix(self._account_id).rows(self._tx, progress, matches.basis.embedded)
        self._fused = fuse(matches, rows, query, passing)

    def _hit(self, memory: Memory) -> Hit:
        latest, text = memory.latest, memory.latest.text
        truncated = len(text.content) > EXCERPT_CHARACTERS
        shown = self._excerpt(memory) if truncated else text.content
        return Hit(memory.id, text.title, shown, truncated, text.tags, latest.version, latest.at)

    def _excerpt(self, memory: Memory) -> str:
        weights, rarity = (self._matches.weights, self._matches.rarity) if self._matches else ({}, {})
        closest = self._fused.closest_passage(memory.serial) if self._fused else None
        return excerpt(
            memory.latest.text.content, self._analyser, weights, sum(rarity.values()) // 2 + 1, closest
        )
