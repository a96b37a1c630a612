"""The JSON that every answer comes in, over MCP and REST alike."""

from typing import Any

import msgspec

from ..core.errors import RyvnaError
from .exchange import JSON, Headers, Response

_encode = msgspec.json.Encoder().encode


def success(data: Any) -> bytes:
    return _encode({"ok": True, "data": data})


def failure(error: RyvnaError) -> bytes:
    fields = {
        "code": error.code.name,
        "message": error.message,
        "details": error.details,
        "retry_after_seconds": error.retry_after_seconds,
    }
    return _encode(
        {"ok": False, "error": {name: value for name, value in fields.items() if value is not None}}
    )


def refusal(error: RyvnaError, headers: Headers = ()) -> Response:
    if error.retry_after_seconds is not None:
        headers += ((b"retry-after", b"%d" % error.retry_after_seconds),)
    return Response(error.code.status, failure(error), JSON + headers)
