"""Reading a posted form. Quart would parse it on the event loop, for as much as a quarter second."""

from urllib.parse import parse_qsl

import quart
import trio
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, RequestTimeout

from ...core.errors import Code, RyvnaError
from ...core.limits import REQUEST_BYTES
from . import visitor
from .context import site

# As much as a stranger can make the server hold, and as much as is parsed on the event loop.
SMALL_BYTES = 32 * 1024


async def read() -> dict[str, str]:
    request, body = quart.request, bytearray()
    _require_room(request.content_length or 0)
    with trio.move_on_after(request.body_timeout or float("inf")) as reading:
        async for piece in request.body:
            body += piece
            _require_room(len(body))
    if reading.cancelled_caught:
        raise RequestTimeout
    return _parse(body) if len(body) <= SMALL_BYTES else await site().pipeline.slowly(_parse, body)


def _require_room(size: int) -> None:
    if size > SMALL_BYTES and visitor.account() is None:
        raise RyvnaError(Code.TOO_LARGE, "That is more than a form can hold until you sign in.")
    if size > REQUEST_BYTES:
        raise RequestEntityTooLarge


def _parse(body: bytearray) -> dict[str, str]:
    """Of a field that is given twice, the first counts."""
    fields: dict[str, str] = {}
    try:
        for name, value in parse_qsl(body.decode(), keep_blank_values=True):
            fields.setdefault(name, value)
    except UnicodeDecodeError:
        raise BadRequest from None
    return fields
