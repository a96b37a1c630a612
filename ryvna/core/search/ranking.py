"""BM25 scores for the memories that hold a query's words.

A score depends on the whole account, which may change between two pages. So the first page's cursor keeps
the `Basis` of its scores, and later pages score the same memories in the same way.
"""

import math
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from ryvna_storage import Transaction

from ..memory.records import LAST_SERIAL
from . import index, spelling
from .analysis import Analyser, Word
from .keys import Numbers, prefix, read_rows

K1 = 0.9
B = 0.4
MAX_TERMS = 200
# Scores are whole numbers, so that they compare exactly from page to page.
_SCORE_STEPS = 1000
_WEIGHT_STEPS = 4
_BEST_STEP = 100
# What fits in a cursor. Any further weights can only rise between pages, which repeats no result.
_KEPT_WEIGHTS = 16
_LOW_HALF = 0xFFFFFFFF


class Basis(NamedTuple):
    last_serial: int
    memories: int
    average_length: int
    # A letter for the weight of each of the query's words.
    weights: str = ""
    # If meaning counts too: the best score by words in steps of `_BEST_STEP`, and the serials that had no vectors.
    best_steps: int = 0
    lag: int = 0

    @property
    def best_score(self) -> int:
        return self.best_steps * _BEST_STEP

    @property
    def embedded(self) -> int:
        return self.last_serial - self.lag

    def with_meaning(self, scores: Numbers, embedded: int) -> "Basis":
        return self._replace(
            best_steps=int(scores.max(initial=0)) // _BEST_STEP + 1, lag=self.last_serial - embedded
        )


class Matches(NamedTuple):
    serials: Numbers
    scores: Numbers
    # Of the words that were looked up, and of the query's own terms as far as the basis keeps them.
    weights: dict[Word, int]
    rarity: dict[str, int]
    basis: Basis


def match(tx: Transaction, account_id: str, analyser: Analyser, query: str, basis: Basis | None) -> Matches:
    basis = basis or _present_basis(tx, account_id)
    start, beyond = prefix(account_id), (basis.last_serial + 1) << 32

    def postings_of(word: Word) -> Numbers:
        postings = read_rows(tx, index.POSTINGS, start + word[1].encode())[:, 0]
        return postings[: postings.searchsorted(beyond)]

    runs: list[tuple[Numbers, int]] = []
    weights: dict[Word, int] = {}
    rarity: dict[str, int] = {}
    letters = ""
    for position, word in enumerate(analyser.query_words(query)[:MAX_TERMS]):
        found = {word: postings_of(word)}
        if not len(found[word]):
            found = {meant: postings_of(meant) for meant in _corrections(tx, account_id, analyser, word)}
        if position < len(basis.weights):
            weight = ascii_letters.index(basis.weights[position])
        else:
            weight = _weight(basis.memories, sum(map(len, found.values())))
        letters += ascii_letters[weight]
        rarity[word[1]] = (
            weight if position < _KEPT_WEIGHTS else _weight(basis.memories, basis.memories // 20)
        )
        runs += [(postings, weight) for postings in found.values()]
        weights.update(dict.fromkeys(found, weight))
    serials, scores = _score(runs, basis.average_length)
    return Matches(serials, scores, weights, rarity, basis._replace(weights=letters[:_KEPT_WEIGHTS]))


def best(
    serials: Numbers, scores: Numbers, below: tuple[int, int] | None, count: int
) -> list[tuple[int, int]]:
    """The `count` greatest pairs of score and serial that are less than `below`. Ties go to the newer."""
    ranks = scores << 32 | serials
    if below:
        ranks = ranks[ranks < (below[0] << 32 | below[1])]
    if len(ranks) > 4 * count:
        ranks = np.partition(ranks, -count)[-count:]
    ranks.sort()
    return [(rank >> 32, rank & _LOW_HALF) for rank in ranks[: -count - 1 : -1].tolist()]


def _present_basis(tx: Transaction, account_id: str) -> Basis:
    totals = index.totals_of(tx, account_id)
    average_length = max(1, round(totals.terms / max(1, totals.memories)))
    return Basis(LAST_SERIAL.get(tx, (account_id,)) or 0, totals.memories, average_length)


def _corrections(tx: Transaction, account_id: str, analyser: Analyser, misspelt: Word) -> list[Word]:
    by_term = {}
    for filed in spelling.corrections(tx, account_id, misspelt[0]):
        word = filed.removeprefix(spelling.AS_WRITTEN)
        by_term[word if word == filed else analyser.stem(word)] = word
    return [(word, term) for term, word in by_term.items()]


def _weight(memories: int, holders: int) -> int:
    rarity = math.log((memories + 1) / (holders + 0.5))
    return min(max(1, round(rarity * _WEIGHT_STEPS)), len(ascii_letters) - 1)


def _score(runs: list[tuple[Numbers, int]], average_length: int) -> tuple[Numbers, Numbers]:
    """Each serial in the runs of postings once, and the sum of its scores."""
    if not any(len(postings) for postings, _ in runs):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    postings = np.concatenate([postings for postings, _ in runs])
    weights = np.array([weight * _SCORE_STEPS for _, weight in runs], np.float32)
    counts = (postings >> 16).astype(np.uint16).astype(np.float32)
    lengths = postings.astype(np.uint16).astype(np.float32)
    saturation = counts / (counts + K1 * (1 - B) + lengths * (K1 * B / average_length))
    # With its score in place of its count and length, one sort brings a memory's postings together.
    postings &= ~_LOW_HALF
    postings |= (saturation * weights.repeat([len(postings) for postings, _ in runs])).astype(np.int32)
    postings.sort()
    serials = postings >> 32
    lasts = np.append(serials[1:] != serials[:-1], True).nonzero()[0]
    sums = (postings & _LOW_HALF).cumsum()[lasts]
    sums[1:] -= sums[:-1]
    return serials[lasts], sums
