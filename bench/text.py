"""Seeded text whose words are as unevenly common as those of real prose (Zipf's law)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from random import Random

# The head of the distribution, as in English. Search drops these from a query.
_COMMON = ("the", "of", "and", "to", "a", "in", "is", "that", "for", "it", "with", "as", "was", "on", "be")
_VOCABULARY_SIZE = 20_000


def vocabulary(rarer: Iterable[str]) -> list[str]:
    """The commonest words, and then as many of those as are needed."""
    words, source = dict.fromkeys(_COMMON), iter(rarer)
    while len(words) < _VOCABULARY_SIZE:
        words[next(source)] = None
    return list(words)


def _made_up() -> Iterator[str]:
    """Made-up words end in letters that no stemmer strips, so a check can tell what must match."""
    random = Random(0)
    while True:
        syllables = random.choices([c + v for c in "bdfgklmnprstvz" for v in "aeiou"], k=random.randint(2, 3))
        yield "".join(syllables) + random.choice("bkpvz")


_WORDS = vocabulary(_made_up())
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(random: Random, shortest: int, longest: int, words: Sequence[str] = _WORDS) -> str:
    """Between `shortest` and `longest` words."""
    return " ".join(random.choices(words, cum_weights=_WEIGHTS, k=random.randint(shortest, longest)))


def query(random: Random, text: str) -> str:
    """Up to three words of a text, as someone who half remembers it would ask."""
    words = [word for word in text.split() if word not in _COMMON]
    return " ".join(random.sample(words, min(3, len(words))))
