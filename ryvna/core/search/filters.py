"""Choosing memories by tag and time. An account has a timeline of all its memories, and one for each tag."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from hashlib import blake2s
from itertools import takewhile
from typing import NamedTuple, Self

import numpy as np

from ryvna_storage import Sets, Transaction

from ..errors import invalid
from ..ids import microseconds
from ..memory.records import Memory
from ..schema import SCHEMA
from .analysis import fold_case
from .keys import Numbers, prefix, read_rows

# When a memory last changed, in microseconds, and its serial.
Place = tuple[int, int]
_PLACE = struct.Struct(">QQ")
_NO_TAG = ""
_END_OF_TIME = 2**62
# A "+" that was not escaped in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")

TIMELINES = Sets(SCHEMA, "search_timelines", _PLACE.size)


class Filter(NamedTuple):
    tags: tuple[str, ...] = ()
    since: int = 0
    until: int = _END_OF_TIME

    @classmethod
    def parse(cls, tags: Iterable[str], since: str | None, until: str | None) -> Self:
        first = 0 if since is None else _moment("since", since, time.min)
        last = _END_OF_TIME if until is None else _moment("until", until, time.max)
        if first > last:
            raise invalid("`since` is later than `until`. Swap them, or leave one out.")
        return cls(tuple(sorted({fold_case(tag.strip()) for tag in tags} - {_NO_TAG})), first, last)


EVERYTHING = Filter()


def pairs(account_id: str, memory: Memory) -> list[tuple[bytes, bytes]]:
    place = _PLACE.pack(microseconds(memory.latest.at), memory.serial)
    return [(_key(account_id, tag), place) for tag in (_NO_TAG, *map(fold_case, memory.latest.text.tags))]


def newest(tx: Transaction, account_id: str, within: Filter, before: Place | None) -> Iterator[Place]:
    """The places that pass the filter, latest first. With one tag or none, only those taken are read."""
    end = before or (within.until + 1, 0)
    if len(within.tags) > 1:
        times, serials = passing(tx, account_id, within)
        earlier = np.flatnonzero((times < end[0]) | ((times == end[0]) & (serials < end[1])))
        return ((int(times[row]), int(serials[row])) for row in earlier[::-1])
    key = _key(account_id, within.tags[0] if within.tags else _NO_TAG)
    places = map(_PLACE.unpack, TIMELINES.descending(tx, key, _PLACE.pack(*end)))
    return takewhile(lambda place: place[0] >= within.since, places)


def passing(tx: Transaction, account_id: str, within: Filter) -> tuple[Numbers, Numbers]:
    """The times and serials of all that pass the filter, earliest first."""
    timelines = (read_rows(tx, TIMELINES, _key(account_id, tag)) for tag in within.tags or (_NO_TAG,))
    rows = next(timelines)
    start, stop = rows[:, 0].searchsorted((within.since, within.until + 1))
    rows = rows[start:stop]
    for other in timelines:
        rows = rows[np.isin(rows[:, 1], other[:, 1])]
    return rows[:, 0], rows[:, 1]


def _key(account_id: str, tag: str) -> bytes:
    return prefix(account_id) + (blake2s(tag.encode(), digest_size=10).digest() if tag else b"")


def _moment(name: str, text: str, time_of_bare_date: time) -> int:
    text = text.strip().upper().removesuffix("UTC").rstrip()
    with suppress(ValueError):
        return microseconds(datetime.combine(date.fromisoformat(text), time_of_bare_date, UTC))
    try:
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", text))
    except ValueError:
        raise invalid(
            f"`{name}` must be a date such as 2026-03-31, or a time such as 2026-03-31T14:30:00+02:00."
        ) from None
    return microseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
