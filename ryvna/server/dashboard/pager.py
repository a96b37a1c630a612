"""Paging for lists that no operation offers. The cursor in the address is signed for the page's path."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

import quart

from ryvna_storage import Key

from ...core.calls import tokens
from ...core.calls.call import Call

T = TypeVar("T")


def take(
    owner: Call, rows: Callable[[Call, Key], Iterable[tuple[Key, T]]], limit: int
) -> tuple[list[T], str | None]:
    """A page of `rows(owner, after)`, and the cursor of the next. A stale cursor starts again at the top."""
    path = quart.request.path
    after = tokens.verify(owner, path, quart.request.args.get("cursor", "")) or ()
    found = list(islice(rows(owner, after), limit + 1))
    cursor = tokens.sign(owner, path, found[limit - 1][0]) if len(found) > limit else None
    return [item for _, item in found[:limit]], cursor
