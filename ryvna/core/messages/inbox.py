"""Reading never consumes: a page comes with a receipt, and only that receipt moves the reader on."""

from collections.abc import Callable
from typing import Annotated, TypeVar, cast

import msgspec
from msgspec import Meta

from .. import activity, limits
from ..calls import paging, tokens
from ..calls.call import Call
from ..errors import Code, RyvnaError
from ..wake import notices
from . import mailbox
from .mailbox import Message, Position

T = TypeVar("T")

Body = Annotated[str, Meta(min_length=1, max_length=limits.MESSAGE_CHARACTERS)]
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
    else:
        shown, end = cast(tuple[int, int], paging.read_cursor(call, f"page {box}", args.cursor))
        start = max(start, shown)
    found = mailbox.LOG.take(call.tx, (box,), (start,), args.limit, call.door.page_bytes)
    while found and found[-1].seq > end:
        found.pop()
    if not found:
        return False, None, [], None
    messages = paging.trimmed(call, list(map(view, found)))
    last = found[len(messages) - 1].seq
    has_more = mailbox.holds_any(call.tx, box, last, end)
    if peek:
        return has_more, None, messages, None
    cursor = tokens.sign(call, f"page {box}", (last, end)) if has_more else None
    return has_more, cursor, messages, tokens.sign(call, f"receipt {box}", (start, last))


def acknowledge(call: Call, box: str, at: Position, receipt: str) -> Acknowledged:
    signed = tokens.verify(call, f"receipt {box}", receipt)
    if signed is None:
        raise RyvnaError(
            Code.INVALID_RECEIPT,
            "This receipt is not valid here. Read this inbox again, and copy the page's receipt exactly.",
        )
    start, end = cast(tuple[int, int], signed)
    if mailbox.holds_any(call.tx, box, at.seq, start):
        raise RyvnaError(
            Code.ACK_GAP, "An earlier page is not acknowledged. Acknowledge pages in order, oldest first."
        )
    at, passed = mailbox.advance(call.tx, box, at, end)
    notices.cancel_needless(call.tx.tolerate_damage(), (call.account.id, call.connection.id))
    call.tx.announce(activity.topic(call.account.id))
    return Acknowledged(passed, mailbox.beyond(call.tx, box, at))
