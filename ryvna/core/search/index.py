"""Keeps the index in step with the memories, inside their own transactions.

A term's postings say which memories hold it, how often, and how long each memory is: all that ranking needs.
To take a memory out, its entries are worked out again, so the analyser must be the one that put them in.
"""

import struct
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from ryvna_storage import Record, Sets, Table, Transaction

from ..identity.records import ACCOUNTS
from ..memory.records import MEMORIES, Memory
from ..schema import SCHEMA
from . import filters, spelling, vectors
from .analysis import DEFAULT_LANGUAGE, VERSION, Analyser, analyser_for
from .excerpts import EXCERPT_CHARACTERS
from .keys import prefix

# Serial, count, length. The serial comes first, so a new posting goes at the end of its set.
_POSTING = struct.Struct(">IHH")
_MAX_COUNT = 0xFFFF
_REBUILD_BATCH = 200


class Built(Record, frozen=True):
    analyser_version: str
    language: str


class Totals(Record, frozen=True):
    memories: int = 0
    terms: int = 0
    # Of the memories that are too long to be their own excerpt.
    long_characters: int = 0


POSTINGS = Sets(SCHEMA, "search_postings", _POSTING.size)
TOTALS: Table[tuple[str], Totals] = SCHEMA.table("search_totals", Totals)
BUILT: Table[tuple[str], Built] = SCHEMA.table("search_built", Built)
_WORDS = ("words",)


def analyser_of(tx: Transaction) -> Analyser:
    built = BUILT.get(tx, _WORDS)
    return analyser_for(built.language if built else DEFAULT_LANGUAGE)


def totals_of(tx: Transaction, account_id: str) -> Totals:
    return TOTALS.get(tx, (account_id,)) or Totals()


def unembedded(tx: Transaction, model: str) -> int:
    """How many memories of all accounts wait for the model."""
    accounts = [each.id for each in ACCOUNTS.scan(tx) if not each.erasing]
    return sum(
        totals_of(tx, each).memories - vectors.progress_of(tx, each, model).embedded for each in accounts
    )


def ensure_current(tx: Transaction, language: str, forewarn: Callable[[], None]) -> None:
    """Rebuild the index unless it was made by this analyser, for this language."""
    wanted = Built(VERSION, language)
    if BUILT.get(tx, _WORDS) != wanted:
        if MEMORIES.first(tx):
            forewarn()
        BUILT.put(tx, _WORDS, wanted)
        rebuild(tx)


def rebuild(tx: Transaction) -> None:
    for sets in (POSTINGS, spelling.SPELLINGS, filters.TIMELINES):
        sets.clear(tx)
    for account in ACCOUNTS.scan(tx):
        TOTALS.put(tx, (account.id,), Totals())
        memories = MEMORIES.scan(tx, (account.id,))
        while batch := list(islice(memories, _REBUILD_BATCH)):
            add(tx, account.id, batch)


def add(tx: Transaction, account_id: str, memories: Sequence[Memory]) -> None:
    entries = Entries(tx, account_id, memories)
    spelling.SPELLINGS.add(tx, entries.spellings_without_postings())
    POSTINGS.add(tx, entries.postings)
    filters.TIMELINES.add(tx, entries.places)
    entries.count(+1)
    tx.announce(vectors.TOPIC)


def remove(tx: Transaction, account_id: str, memories: Sequence[Memory]) -> None:
    entries = Entries(tx, account_id, memories)
    POSTINGS.remove(tx, entries.postings)
    spelling.SPELLINGS.remove(tx, entries.spellings_without_postings())
    filters.TIMELINES.remove(tx, entries.places)
    entries.count(-1)
    vectors.forget(tx, account_id, memories)


class Entries:
    """What the index holds for some memories of one account."""

    def __init__(self, tx: Transaction, account_id: str, memories: Sequence[Memory]) -> None:
        self._tx, self._account_id, self._prefix = tx, account_id, prefix(account_id)
        self.postings: list[tuple[bytes, bytes]] = []
        self.places: list[tuple[bytes, bytes]] = []
        self._memories, self.terms, self.long_characters = len(memories), 0, 0
        analyser = analyser_of(tx)
        for memory in memories:
            self._include(memory, analyser)

    def _include(self, memory: Memory, analyser: Analyser) -> None:
        text = memory.latest.text
        words = analyser.words(" ".join((text.title or "", *text.tags, text.content)))
        counts = Counter([term for _, term in words])
        # A written form has postings only to show when its last memory is gone.
        for word, term in set(words):
            if word != term and spelling.can_be_meant(word):
                counts[spelling.AS_WRITTEN + word] = 1
        length = min(len(words), _MAX_COUNT)
        self.postings += [
            (self._prefix + term.encode(), _POSTING.pack(memory.serial, min(count, _MAX_COUNT), length))
            for term, count in counts.items()
        ]
        self.places += filters.pairs(self._account_id, memory)
        self.terms += length
        if len(text.content) > EXCERPT_CHARACTERS:
            self.long_characters += len(text.content)

    def spellings_without_postings(self) -> list[tuple[bytes, bytes]]:
        unused = POSTINGS.missing(self._tx, {key for key, _ in self.postings})
        return spelling.pairs(self._account_id, (key.removeprefix(self._prefix).decode() for key in unused))

    def count(self, sign: int) -> None:
        old = totals_of(self._tx, self._account_id)
        new = Totals(
            old.memories + sign * self._memories,
            old.terms + sign * self.terms,
            old.long_characters + sign * self.long_characters,
        )
        TOTALS.put(self._tx, (self._account_id,), new)
