"""What the pages of Messages and Contacts share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import quart
from msgspec.structs import replace

from ryvna_storage import Key

from ....core.calls.call import Call
from ....core.calls.paging import paginate
from ....core.errors import Code, RyvnaError, invalid
from ....core.limits import MESSAGE_CHARACTERS
from ...pages import visitor
from ...pages.context import field

T = TypeVar("T")

ROWS = 40
# Long messages end a page early.
TEXT_BYTES = 60_000

# The refusals of a send are worded for assistants.
_FOR_PEOPLE = {
    Code.NOT_FOUND: "This was not sent: whoever or whatever it answers is no longer there.",
    Code.RECIPIENT_UNAVAILABLE: "This was not sent: that assistant can no longer receive messages.",
    Code.REPLY_DEPTH_EXCEEDED: "This exchange has as many replies as it can hold. Start a new one.",
    Code.IDEMPOTENCY_CONFLICT: "This form has already sent another message. Send again to add this one.",
}


class _Window(NamedTuple):
    limit: int
    cursor: str | None


def paged(rows: Callable[[Call, Key], Iterable[tuple[Key, T]]]) -> tuple[list[T], str | None]:
    """The page of a list that the address asks for, and the cursor of the next."""
    window, purpose = _Window(ROWS, quart.request.args.get("cursor")), quart.request.path

    def look(owner: Call) -> tuple[list[T], str | None]:
        narrowed = replace(owner, door=replace(owner.door, page_bytes=TEXT_BYTES))
        _, cursor, items = paginate(narrowed, window, purpose, lambda after: rows(owner, after))
        return items, cursor

    return visitor.read(look)


def on_first_page() -> bool:
    return "cursor" not in quart.request.args


async def send(operation: str, **address: str) -> Any:
    """Send what was typed in the form's box."""
    body = field("body").replace("\r\n", "\n")
    if not body.strip():
        raise invalid("Write a message first.")
    if len(body) > MESSAGE_CHARACTERS:
        raise RyvnaError(
            Code.TOO_LARGE, f"A message holds {MESSAGE_CHARACTERS:,} characters, and this has {len(body):,}."
        )
    try:
        return await visitor.call(operation, body=body, idempotency_key=field("key") or None, **address)
    except RyvnaError as error:
        if error.code in _FOR_PEOPLE:
            raise RyvnaError(error.code, _FOR_PEOPLE[error.code]) from error
        raise
