"""A page ends at `limit` items or the door's byte bound, and always holds at least one whole item."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Protocol, TypeVar

import msgspec

from ryvna_storage import Key

from ..errors import Code, RyvnaError
from . import tokens
from .call import Call

R = TypeVar("R")
T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


class Page(msgspec.Struct):
    """The base of paged results. These fields come first, since clients cut long results at the tail."""

    has_more: bool
    next_cursor: str | None


class Paged(Protocol):
    @property
    def limit(self) -> int: ...
    @property
    def cursor(self) -> str | None: ...


def paginate(
    call: Call, args: Paged, purpose: str, rows: Callable[[Key], Iterable[tuple[Key, T]]]
) -> tuple[bool, str | None, list[T]]:
    """One page of `rows(after)`, which yields each item after the place `after` with its own place.

    `after` is empty for a first page. `purpose` names the list and its filters: cursors fit no other.
    """
    after = read_cursor(call, purpose, args.cursor)
    items, last, has_more = fill(call, args.limit, rows(after), itemgetter(1))
    return has_more, tokens.sign(call, purpose, last[0]) if last and has_more else None, items


def fill(call: Call, limit: int, rows: Iterable[R], view: Callable[[R], T]) -> tuple[list[T], R | None, bool]:
    """The views of the rows that fit on a page, the last of those rows, and whether any are left."""
    items: list[T] = []
    last = None
    room = call.door.page_bytes
    for row in rows:
        if len(items) == limit:
            return items, last, True
        item = view(row)
        room -= len(_encode(item))
        if room < 0 and items:
            return items, last, True
        items.append(item)
        last = row
    return items, last, False


def read_cursor(call: Call, purpose: str, cursor: str | None) -> Key:
    if cursor is None:
        return ()
    place = tokens.verify(call, purpose, cursor)
    if place is None:
        raise invalid_cursor()
    return place


def invalid_cursor() -> RyvnaError:
    return RyvnaError(
        Code.INVALID_CURSOR,
        "This cursor is not valid here. Copy next_cursor exactly and keep the other arguments the same, "
        "or leave it out to start again.",
    )
