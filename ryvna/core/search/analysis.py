"""Text becomes terms, the same way for a memory and for a query.

A term is a word without its case, Latin accents and ending. An identifier gives a term for the whole and one
for each part. Scripts that put no spaces between words give each character and each pair of neighbours.
"""

import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

import regex
import Stemmer  # type: ignore[import-not-found]

from .stop_words import STOP_WORDS

LANGUAGES: tuple[str, ...] = tuple(Stemmer.algorithms())
DEFAULT_LANGUAGE = "english"
# Raise the first number with any change to what is indexed. The libraries decide terms too.
VERSION = f"1 unicode {unicodedata.unidata_version} regex {regex.__version__} stemmer {Stemmer.version()}"

# Longer words are cut, so that every term fits in a key.
MAX_WORD_CHARACTERS = 64
# Most of any text is a few thousand short words, so theirs are the terms worth keeping.
_CACHED_CHUNKS = 16_384
_CACHED_CHUNK_CHARACTERS = 24

_SCRIPTS = "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar"
_NO_SPACES = "[ー" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS.split()) + "]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_NO_SPACES}]"
_WORD = rf"{_LETTER}+(?:'[tT](?!{_LETTER}))?"
_TOKEN = regex.compile(
    rf"""
      ( [{_NO_SPACES}--\p{{P}}]+ | \p{{So}} )
    | ( {_WORD} (?: (?:_+|::|[-./@&]) {_WORD} )* (?: (?:\+\+|\#) (?!{_LETTER}) | \+\+ )? )
      (?: '(?i:s|d|m|ll|re|ve) (?!{_LETTER}) )?  # the end of "Ann's" or "we'll" is no word
    """,
    regex.VERBOSE | regex.VERSION1,
)
_PIECE = regex.compile(_WORD, regex.VERSION1)
# Between "get" and "User", and between "HTTP" and "Server", but not within "URLs".
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})", regex.VERSION1)
# With two Arabic ligatures that would each normalise to a whole phrase.
_UNSEEN = regex.compile(r"[[\p{Default_Ignorable_Code_Point}\ufdfa\ufdfb]--\u200b]", regex.VERSION1)
# Normalising takes time that grows with the square of a pile of marks, and no script piles them this high.
_SURPLUS_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{8})[\p{M}\uff9e\uff9f]+")
_LATIN_ACCENT = regex.compile(r"(?<=\p{Latin})\p{M}+")
# Letters whose accent Unicode does not take apart.
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i"})

# A word as it was written but for case and accents, and its term.
Word = tuple[str, str]


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", _normalise(text).casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def _normalise(text: str) -> str:
    if text.isascii():
        return text
    visible = _SURPLUS_MARKS.sub(r"\1", _UNSEEN.sub("", text))
    return unicodedata.normalize("NFKC", visible).replace("’", "'")


class Analyser:
    def __init__(self, language: str) -> None:
        self.language = language
        self._stop_words = frozenset(STOP_WORDS.get(language, "").split())
        self._stemmer = Stemmer.Stemmer(language, 0)
        self._stemming = threading.Lock()  # a stemmer keeps its work in itself
        self._cached = lru_cache(_CACHED_CHUNKS)(self._words_of_chunk)

    def words(self, text: str) -> list[Word]:
        words: list[Word] = []
        for chunk in text.split():
            words += self._cached(chunk) if len(chunk) <= _CACHED_CHUNK_CHARACTERS else self._split(chunk)
        return words

    def query_words(self, query: str) -> list[Word]:
        """A word for each distinct term, without stop words unless there is nothing else."""
        words = self.words(query)
        telling = [word for word in words if word[0] not in self._stop_words]
        return list({word[1]: word for word in telling or words}.values())

    def stem(self, word: str) -> str:
        with self._stemming:
            stem: str = self._stemmer.stemWord(word)
        return stem or word

    def _words_of_chunk(self, chunk: str) -> tuple[Word, ...]:
        return tuple(self._split(chunk))

    def _split(self, chunk: str) -> Iterator[Word]:
        for token in _TOKEN.finditer(_normalise(chunk)):
            characters, identifier = token.groups()
            if characters:
                for gram in (*characters, *map("".join, pairwise(characters))):
                    yield gram, gram
            else:
                for part in _whole_and_parts(identifier):
                    word = fold(part)[:MAX_WORD_CHARACTERS]
                    yield word, self.stem(word)


def _whole_and_parts(identifier: str) -> Iterator[str]:
    yield identifier
    if identifier.isalnum() and (identifier.islower() or identifier.istitle()):
        return
    for piece in _PIECE.findall(identifier):
        if piece != identifier:
            yield piece
        humps = _HUMP.split(piece)
        if len(humps) > 1:
            yield from humps


analyser_for = cache(Analyser)
