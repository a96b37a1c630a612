"""The part of a long memory that best matches a query."""

import re
from collections.abc import Mapping
from os.path import commonprefix

from .analysis import Analyser, Word, fold

EXCERPT_CHARACTERS = 500
# Passages overlap, so that every word is whole in one of them. An excerpt is a passage and its margins.
_PASSAGE = 300
_STRIDE = 200
_MODEL_STRIDE = 400
_MARGIN = (EXCERPT_CHARACTERS - _PASSAGE) // 2
_SPACE = re.compile(r"\s")
# How far a cut moves to fall between words.
_SLACK = 30
# Once a passage has matched, the search for a better one ends after this many.
_ENOUGH_TRIES = 16


def passage_count(content: str) -> int:
    """Of those that the model reads, each as long as an excerpt."""
    return 1 + max(0, -(-(len(content) - EXCERPT_CHARACTERS) // _MODEL_STRIDE))


def passage(content: str, number: int) -> str:
    return _from(content, number * _MODEL_STRIDE)


def excerpt(
    content: str, analyser: Analyser, weights: Mapping[Word, int], enough: int, closest: int | None
) -> str:
    """Where the query's words weigh most. Unless that is `enough`, the passage closest in meaning wins."""
    start, score = _best_start(content, analyser, weights)
    return (
        _from(content, start - _MARGIN) if closest is None or score >= enough else passage(content, closest)
    )


def _from(content: str, start: int) -> str:
    start = max(0, min(start, len(content) - EXCERPT_CHARACTERS))
    return _between_words(content, start, start + EXCERPT_CHARACTERS)


def _best_start(content: str, analyser: Analyser, weights: Mapping[Word, int]) -> tuple[int, int]:
    if not weights:
        return 0, 0
    # Analysis is slow, so first bound each passage's score by looking for how the words begin.
    starts = range(0, len(content), _STRIDE)
    folded = [fold(content[start : start + _PASSAGE]) for start in starts]
    bounds = dict.fromkeys(starts, 0)
    for (word, term), weight in weights.items():
        beginning = commonprefix((word, term[:-1] if len(term) > 2 else term))  # noqa: RUF071
        for start in [start for start, passage in zip(starts, folded, strict=True) if beginning in passage]:
            bounds[start] += weight
    best_score = best_start = 0
    for tried, start in enumerate(sorted(starts, key=bounds.__getitem__, reverse=True)):
        if bounds[start] <= best_score or (best_score and tried >= _ENOUGH_TRIES):
            break
        terms = {term for _, term in analyser.words(_between_words(content, start, start + _PASSAGE))}
        score = sum(weight for (_, term), weight in weights.items() if term in terms)
        if score > best_score:
            best_score, best_start = score, start
    return best_start, best_score


def _between_words(content: str, start: int, stop: int) -> str:
    if start > 0 and (space := _SPACE.search(content, start - 1, start + _SLACK)):
        start = space.end()
    if stop < len(content) and (space := _SPACE.search(content, stop - _SLACK, stop)):
        stop = space.start()
    return content[start:stop]
