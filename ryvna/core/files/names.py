"""Finding an account's files by part of their name, without reading the rest."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from ryvna_storage import Key, Transaction

from ..ids import microseconds
from ..memo import Memo
from ..text import folded
from .records import LISTING


class Names:
    """The folded names in one text, a line each, in the order of the listing."""

    def __init__(self, tx: Transaction, account_id: str) -> None:
        self._places: list[tuple[int, str]] = []
        lines = []
        for file in LISTING.scan(tx, (account_id,)):
            self._places.append((microseconds(file.updated_at), file.id))
            lines.append(folded(file.name) + "\n")
        self._text, self._starts = "".join(lines), list(accumulate(map(len, lines), initial=0))

    def holding(self, part: str, before: Key) -> Iterator[tuple[int, str]]:
        """The places of the names that hold the folded `part`, last changed first."""
        line = bisect_left(self._places, before) if before else len(self._places)
        while (found := self._text.rfind(part, 0, self._starts[line])) >= 0:
            line = bisect_right(self._starts, found) - 1
            yield self._places[line]


BY_NAME = Memo("file names", Names)
