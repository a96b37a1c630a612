"""Every session opens with the same few questions, and the SDK takes milliseconds over each.

The server keeps no sessions, so an answer depends only on the request and the caller's tools, and can be given again.
"""

from collections.abc import Hashable
from typing import Literal

import msgspec

from ..exchange import Request, Response

_MOST_KEPT, _LARGEST_QUESTION = 64, 4096
_HEADERS_THAT_MATTER = (b"accept", b"content-type", b"mcp-")


class Question(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["initialize", "server/discover", "tools/list"]
    params: msgspec.Raw = msgspec.Raw()


class _Answer(msgspec.Struct):
    jsonrpc: str
    id: int | str
    result: msgspec.Raw


def question_in(body: bytes) -> Question | None:
    try:
        return msgspec.json.decode(body, type=Question) if len(body) <= _LARGEST_QUESTION else None
    except (ValueError, RecursionError):
        return None


def gist(request: Request, question: Question, scopes: tuple[str, ...]) -> Hashable:
    """All that the answer can depend on, for a caller with no tools from the gateway."""
    headers = tuple(pair for pair in request.scope["headers"] if pair[0].startswith(_HEADERS_THAT_MATTER))
    return question.method, bytes(question.params), headers, scopes


class Repeats:
    def __init__(self) -> None:
        self._results: dict[Hashable, msgspec.Raw] = {}

    def answer(self, asked: Hashable, question: Question) -> Response | None:
        result = self._results.get(asked)
        return (
            None
            if result is None
            else Response(200, msgspec.json.encode(_Answer("2.0", question.id, result)))
        )

    def keep(self, asked: Hashable, response: Response) -> None:
        try:
            result = msgspec.json.decode(response.body, type=_Answer).result
        except ValueError:
            return  # An error, which is rare enough.
        if len(self._results) == _MOST_KEPT:
            del self._results[next(iter(self._results))]
        self._results[asked] = result
