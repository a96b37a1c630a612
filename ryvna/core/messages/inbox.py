"""Reading never consumes: a page comes with a receipt, and only that receipt moves the reader on."""

from collections.abc import Callable
from itertools import takewhile
from typing import Annotated, TypeVar, cast

import msgspec
from msgspec import Meta

from ..calls import paging, tokens
from ..calls.call import Call
from ..errors import Code, RyvnaError
from . import mailbox
from .mailbox import Message, Position

T = TypeVar("T")

Body = Annotated[str, Meta(min_length=1, max_length=16_000)]
Receipt = Annotated[str, Meta(min_length=1)]


class Acknowledged(msgspec.Struct):
    acknowledged: int
    pending: int


def read(
    call: Call, args: paging.Paged, box: str, start: int, view: Callable[[Message], T], peek: bool = False
) -> tuple[bool, str | None, list[T], str | None]:
    """The page after `start`, as `has_more`, cursor, messages and receipt.

    A first page fixes the snapshot's end, and its cursors carry that along.
    """
    if args.cursor is None:
        end = mailbox.head(call.tx, box)
        rows = mailbox.LOG.scan(call.tx, (box,), (start,))
    else:
        shown, end = cast(tuple[int, int], paging.read_cursor(call, f"page {box}", args.cursor))
        start = max(start, shown)
        rows = takewhile(lambda message: message.seq <= end, mailbox.LOG.scan(call.tx, (box,), (start,)))
    messages, last, has_more = paging.fill(call, args.limit, rows, view)
    if peek or last is None:
        return has_more, None, messages, None
    cursor = tokens.sign(call, f"page {box}", (last.seq, end)) if has_more else None
    return has_more, cursor, messages, tokens.sign(call, f"receipt {box}", (start, last.seq))


def acknowledge(call: Call, box: str, at: Position, receipt: str) -> Acknowledged:
    signed = tokens.verify(call, f"receipt {box}", receipt)
    if signed is None:
        raise RyvnaError(
            Code.INVALID_RECEIPT,
            "This receipt is not valid here. Read this inbox again, and copy the page's receipt exactly.",
        )
    start, end = cast(tuple[int, int], signed)
    # Messages that were deleted between the position and the page leave no gap.
    if start > at.seq and (skipped := mailbox.LOG.first(call.tx, (box,), (at.seq,))) and skipped.seq <= start:
        raise RyvnaError(
            Code.ACK_GAP, "An earlier page is not acknowledged. Acknowledge pages in order, oldest first."
        )
    at, passed = mailbox.advance(call.tx, box, at, end)
    return Acknowledged(passed, mailbox.beyond(call.tx, box, at))
