"""An account's vectors in memory, a row for each passage.

Rows are only ever added, in order of serial, so any thread can search a prefix of them. Those of memories that
have gone are struck out, and stay until they are many. Comparing the signs of two vectors takes six XORs
and picks a short list, and only that is compared in full.
"""

import threading
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ryvna_storage import Transaction

from . import filters
from .keys import Numbers
from .vectors import DIMENSIONS, VECTORS, Progress

Floats = NDArray[np.float32]

SHORT_LIST = 600
_WORDS = DIMENSIONS // 64
_LOADED_AT_ONCE = 500
# The passages of so many memories cannot fill the short list.
_GONE_UNNOTICED = 3


class Rows(NamedTuple):
    serials: Numbers
    codes: NDArray[np.int8]
    # Infinite for a row that is struck out.
    lengths: Floats
    # A column for each row, so that each XOR runs along one array.
    signs: NDArray[np.uint64]

    @classmethod
    def empty(cls, count: int) -> "Rows":
        codes, signs = np.empty((count, DIMENSIONS), np.int8), np.empty((_WORDS, count), np.uint64)
        return cls(np.empty(count, np.int64), codes, np.empty(count, np.float32), signs)

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(
            self.serials[start:stop],
            self.codes[start:stop],
            self.lengths[start:stop],
            self.signs[:, start:stop],
        )

    def near(self, query: Floats, among: NDArray[np.bool_] | None) -> Numbers:
        """The rows that are likeliest to be close to the query."""
        allowed = np.isfinite(self.lengths) if among is None else np.isfinite(self.lengths) & among
        if np.count_nonzero(allowed) <= SHORT_LIST:
            return allowed.nonzero()[0]
        distances = np.zeros(len(self.serials), np.uint16)
        for column, word in zip(self.signs, np.packbits(query > 0).view(np.uint64), strict=True):
            distances += np.bitwise_count(column ^ word)
        distances[~allowed] = DIMENSIONS + 1
        furthest = np.partition(distances, SHORT_LIST)[SHORT_LIST]
        close, tied = (distances < furthest).nonzero()[0], (distances == furthest).nonzero()[0]
        return np.concatenate((close, tied[::-1][: SHORT_LIST - len(close)]))

    def of(self, serials: Numbers) -> Numbers:
        """The rows of those memories."""
        starts = self.serials.searchsorted(serials)
        counts = self.serials.searchsorted(serials, "right") - starts
        rows: Numbers = np.arange(counts.sum()) + (starts - (counts.cumsum() - counts)).repeat(counts)
        return rows

    def similarity(self, query: Floats, rows: Numbers) -> Floats:
        """Cosines. The sums are of whole numbers, and so exact in whatever order they are added."""
        whole = np.rint(query * (127 / np.abs(query).max()))
        cosines: Floats = (self.codes[rows].astype(np.float32) @ whole) / (
            self.lengths[rows] * np.linalg.norm(whole)
        )
        return cosines


def quantised(vectors: Floats) -> bytes:
    return bytes(np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))).astype(np.int8))


class Matrix:
    def __init__(self, account_id: str) -> None:
        self._account_id, self._loading = account_id, threading.Lock()
        self._struck = 0
        self._clear()

    def backlog(self, progress: Progress) -> int:
        """At most this many memories must be read before a search."""
        return progress.embedded if self._is_stale(progress) else progress.through - self._through

    def rows(self, tx: Transaction, progress: Progress, through: int) -> Rows:
        with self._loading:
            if self._is_stale(progress):
                self._clear()
            if self._through < progress.through:
                self._load(tx, progress)
            rows = self._room.part(0, self._count)
            if self._through == progress.through:
                self._strike_out(tx, rows, self._memories - progress.embedded)
        return rows.part(0, int(rows.serials.searchsorted(through, "right")))

    def _is_stale(self, progress: Progress) -> bool:
        return self._memories > progress.embedded * 1.25 + SHORT_LIST / 4

    def _strike_out(self, tx: Transaction, rows: Rows, gone: int) -> None:
        """A memory's old versions are as close to a query as it is, and would crowd others off the short list."""
        if gone > self._struck + _GONE_UNNOTICED:
            live = filters.passing(tx, self._account_id, filters.EVERYTHING)[1]
            rows.lengths[~np.isin(rows.serials, live)] = np.inf
            self._struck = gone

    def _clear(self) -> None:
        self._room, self._count, self._memories, self._through = Rows.empty(0), 0, 0, 0
        self._struck = 0

    def _load(self, tx: Transaction, progress: Progress) -> None:
        stored = VECTORS.scan(tx, (self._account_id,), (self._through,))
        # Anything further on is another model's.
        current = takewhile(lambda each: each.serial <= progress.through, stored)
        while batch := list(islice(current, _LOADED_AT_ONCE)):
            codes = np.frombuffer(b"".join(each.codes for each in batch), np.int8).reshape(-1, DIMENSIONS)
            new = self._extend(len(codes), progress.embedded)
            new.serials[:] = [each.serial for each in batch for _ in range(len(each.codes) // DIMENSIONS)]
            new.codes[:] = codes
            new.lengths[:] = np.linalg.norm(codes.astype(np.float32), axis=1)
            new.signs[:] = np.packbits(codes > 0, axis=1).view(np.uint64).T
            self._memories, self._through = self._memories + len(batch), batch[-1].serial
        self._through = progress.through

    def _extend(self, count: int, expected: int) -> Rows:
        start, self._count = self._count, self._count + count
        if self._count > len(self._room.serials):
            old, self._room = self._room, Rows.empty(max(self._count, expected) * 3 // 2)
            for target, source in zip(self._room.part(0, start), old.part(0, start), strict=True):
                np.copyto(target, source)  # type: ignore[arg-type]
        return self._room.part(start, self._count)
