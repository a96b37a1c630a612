"""Search by meaning, and its fusion with search by words.

A memory's vector is the mean of its tokens', as the model was trained. A query's is weighted by how rare each word
is in the account, so that a name which every memory holds does not decide what the query is about.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from ryvna_storage import Transaction

from . import vectors
from .analysis import DEFAULT_LANGUAGE, Analyser
from .keys import Numbers
from .matrix import Floats, Matrix, Rows
from .ranking import Matches, best

# Against 1 for the best match by words. The model knows English, so in other languages words lead.
WEIGHT = 3
FOREIGN_WEIGHT = 1
# A memory that shares no word with the query must be at least this close to it.
FLOOR = 0.25
# Until it is embedded, the best match by words is taken to be this close, and the others in proportion.
PRESUMED = 0.7
# So many of the best matches by words are compared by meaning too, however far from the query they are.
WORD_MATCHES_COMPARED = 100
_SCORE_STEPS = 100_000


class Reading(NamedTuple):
    """A text as the model reads it: each word, its number of tokens, and the sum of their vectors."""

    words: list[str]
    tokens: list[int]
    sums: Floats


class Encoder(Protocol):
    name: str

    def read(self, query: str) -> Reading:
        """Takes milliseconds, unless the query was read a moment ago."""


class Meaning:
    """What a running server has for one model."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._matrices: dict[str, Matrix] = {}

    def progress(self, tx: Transaction, account_id: str) -> vectors.Progress:
        return vectors.progress_of(tx, account_id, self.encoder.name)

    def matrix(self, account_id: str) -> Matrix:
        return self._matrices.get(account_id) or self._matrices.setdefault(account_id, Matrix(account_id))

    def keep_only(self, account_ids: set[str]) -> None:
        for each in set(self._matrices) - account_ids:
            del self._matrices[each]


class Query(NamedTuple):
    vector: Floats
    # How much meaning counts. Less, the more of the query is beyond the model.
    weight: float


class Fused(NamedTuple):
    serials: Numbers
    scores: Numbers
    rows: Rows
    query: Floats

    def closest_passage(self, serial: int) -> int | None:
        cosines = self.rows.similarity(self.query, self.rows.of(np.array([serial])))
        return int(cosines.argmax()) if len(cosines) and cosines.max() >= FLOOR else None


def understand(reading: Reading, analyser: Analyser, rarity: Mapping[str, int]) -> Query | None:
    """None if the model can make nothing of the query."""
    terms = [[term for _, term in analyser.words(word)] for word in reading.words]
    weights = np.array([max((rarity.get(term, 0) for term in each), default=0) for each in terms], np.float32)
    known = weights * [_is_known(*each) for each in zip(reading.words, reading.tokens, strict=True)]
    if not known.any():
        return None
    whole = WEIGHT if analyser.language == DEFAULT_LANGUAGE else FOREIGN_WEIGHT
    return Query(known.astype(np.float32) @ reading.sums, whole * float(known.sum() / weights.sum()))


def _is_known(word: str, tokens: int) -> bool:
    """To the model, all that it must spell out looks alike: nonsense, codes and other scripts."""
    return word.isascii() and (tokens == 1 or (word.isalpha() and len(word) >= 2 * tokens))


def fuse(matches: Matches, rows: Rows, understood: Query, passing: Numbers | None) -> Fused:
    """Deleting memories can only bring others into the comparison and so raise them, which repeats no result."""
    basis, (query, weight) = matches.basis, understood
    leaders = np.array(
        [serial for _, serial in best(matches.serials, matches.scores, None, WORD_MATCHES_COMPARED)], np.int64
    )
    near = rows.near(query, None if passing is None else np.isin(rows.serials, passing))
    compared = np.sort(np.concatenate((near, rows.of(leaders))))
    serials, cosines = _closest(rows.serials[compared], rows.similarity(query, compared).clip(0))

    scores = matches.scores / max(1, basis.best_score)
    scores[matches.serials.searchsorted(basis.embedded, "right") :] *= 1 + weight * PRESUMED
    at = matches.serials.searchsorted(serials)
    matched = np.append(matches.serials, -1)[at] == serials
    scores[at[matched]] += weight * cosines[matched]
    alone = ~matched & (cosines >= FLOOR)
    scores = np.concatenate((scores, weight * cosines[alone])) * _SCORE_STEPS
    return Fused(np.concatenate((matches.serials, serials[alone])), scores.astype(np.int64), rows, query)


def _closest(serials: Numbers, cosines: Floats) -> tuple[Numbers, Floats]:
    """Each of the sorted serials once, with its greatest cosine."""
    if not len(serials):
        return serials, cosines
    firsts = np.append(True, serials[1:] != serials[:-1]).nonzero()[0]
    return serials[firsts], np.maximum.reduceat(cosines, firsts)
