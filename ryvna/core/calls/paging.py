"""A page ends at `limit` items or the door's byte bound, and always holds at least one whole item."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import msgspec

from ryvna_storage import Key

from ..errors import Code, RyvnaError
from . import tokens
from .call import Call

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


class _Salvaged(msgspec.Struct, kw_only=True):
    # How many records were left out because they are damaged.
    damaged: int | msgspec.UnsetType = msgspec.UNSET


class Page(_Salvaged):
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
    items, last, has_more = _fill(call, args.limit, rows(read_cursor(call, purpose, args.cursor)))
    return has_more, tokens.sign(call, purpose, last) if has_more else None, items


def fit(call: Call, items: list[T]) -> bool:
    return len(_encode(items)) <= call.door.page_bytes


def trimmed(call: Call, items: list[T]) -> list[T]:
    """As many of the items as fit on a page, for when most often all of them do."""
    return items if fit(call, items) else _fill(call, len(items), (((), item) for item in items))[0]


def _fill(call: Call, limit: int, rows: Iterable[tuple[Key, T]]) -> tuple[list[T], Key, bool]:
    """The items that fit on a page, the place of the last of them, and whether any are left."""
    items: list[T] = []
    last: Key = ()
    room = call.door.page_bytes
    for place, item in rows:
        room -= len(_encode(item))
        if items and (room < 0 or len(items) == limit):
            return items, last, True
        items.append(item)
        last = place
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
