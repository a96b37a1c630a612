"""An account's words, filed so that those one edit away from a misspelling are found in six small reads.

One edit, even a swap of neighbours, cannot touch both a word's head and its tail while a letter lies between
them. So each word is filed under its length and head, and under its length and tail.
"""

from collections.abc import Iterable

from rapidfuzz.distance import OSA

from ryvna_storage import Sets, Transaction

from ..schema import SCHEMA
from .keys import prefix

MIN_LETTERS = 5
# Marks a word as it was written, where that differs from its term: "meetnig" is far from "meet".
AS_WRITTEN = "="

SPELLINGS = Sets(SCHEMA, "search_spellings", 40)


def can_be_meant(word: str) -> bool:
    """Whether a misspelling could be corrected to this word."""
    return len(word) >= MIN_LETTERS - 1 and word.isalpha() and len(word.encode()) < SPELLINGS.value_bytes


def pairs(account_id: str, terms: Iterable[str]) -> list[tuple[bytes, bytes]]:
    return [
        (key, term.encode().ljust(SPELLINGS.value_bytes))
        for term in terms
        if can_be_meant(word := term.removeprefix(AS_WRITTEN))
        for key in _keys(account_id, word, len(word))
    ]


def corrections(tx: Transaction, account_id: str, word: str) -> list[str]:
    """The account's terms, and its words marked `AS_WRITTEN`, that are one edit away."""
    if len(word) < MIN_LETTERS or not word.isalpha():
        return []
    keys = [key for change in (-1, 0, 1) for key in _keys(account_id, word, len(word) + change)]
    filed = {value.rstrip().decode(errors="replace") for value in SPELLINGS.values(tx, keys)}
    return [term for term in filed if OSA.distance(word, term.removeprefix(AS_WRITTEN), score_cutoff=1) == 1]


def _keys(account_id: str, word: str, length: int) -> tuple[bytes, bytes]:
    start, half = prefix(account_id), (length - 1) // 2
    return start + f"{length}<{word[:half]}".encode(), start + f"{length}>{word[-half:]}".encode()
