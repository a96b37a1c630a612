"""One HTTP request and its response, straight on ASGI, for the paths where a framework costs too much."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

import msgspec
import trio

from ..core.errors import Code, RyvnaError, invalid
from ..core.limits import REQUEST_BYTES, REQUEST_VALUES

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Asgi = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

# How long a refused client may go on sending. Closing on it at once would reset the socket and lose the answer.
LINGER_SECONDS = 3

JSON: Headers = ((b"content-type", b"application/json"),)
_CLOSE: Headers = ((b"content-length", b"0"), (b"connection", b"close"))


class Response(msgspec.Struct):
    status: int
    body: bytes
    headers: Headers = JSON
    # For a long body: how many more bytes follow, and a function that gives the next of them.
    more_bytes: int = 0
    more: Callable[[], Awaitable[bytes]] | None = None


class Request:
    __slots__ = (
        "_complete",
        "_gone",
        "_receive",
        "client",
        "headers",
        "host",
        "origin",
        "scope",
        "send",
        "silent_rounds",
    )
    # The gate sets these: the host asked for, the scheme and host for links, and the client's IP address.
    host: str
    origin: str
    client: str

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive = receive
        self.send = send
        # While a piece of the body is awaited, how often the gate has looked and found it still missing.
        self.silent_rounds: int | None = None
        self._complete = self._gone = False

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def listed(self, name: bytes) -> list[str]:
        """The comma-separated values of a header that may come on several lines. There is at least one."""
        lines = b",".join(value for key, value in self.scope["headers"] if key == name)
        return [value.strip() for value in lines.decode("latin-1").split(",")]

    @property
    def bearer(self) -> str | None:
        scheme, _, secret = self.header(b"authorization").partition(" ")
        return secret.strip() if scheme.lower() == "bearer" else None

    @property
    def declared_bytes(self) -> int | None:
        declared = self.headers.get(b"content-length", b"")
        return int(declared) if declared.isdigit() else None

    async def read(self) -> bytes:
        """The next bytes of the body, and none once it has ended."""
        piece = b""
        while not (piece or self._complete):
            piece = await self._piece()
        return piece

    async def body(self, largest: int = REQUEST_BYTES) -> bytes:
        size = self.declared_bytes or 0
        body = bytearray()
        while size <= largest >= len(body):
            if self._complete:
                return bytes(body)
            body += await self._piece()
        raise RyvnaError(
            Code.TOO_LARGE, f"This request's body can hold {largest:,} bytes. Send less at once."
        )

    async def json_body(self) -> bytes:
        """Not yet decoded, but known to be quick to decode."""
        body = await self.body()
        if len(body) > REQUEST_VALUES and _values(body) > REQUEST_VALUES:
            raise RyvnaError(
                Code.TOO_LARGE, f"A request's JSON can hold {REQUEST_VALUES:,} values. Send less at once."
            )
        return body

    async def _piece(self) -> bytes:
        self.silent_rounds = 0
        message = await self._next()
        self.silent_rounds = None
        if self._gone:
            raise invalid("The request was cut off.")
        chunk: bytes = message["body"]
        return chunk

    async def give_up(self) -> None:
        """End the exchange from outside. Whoever awaits the body then learns that it was cut off."""
        if self.silent_rounds is None:
            return
        self._gone = True
        await self.send({"type": "http.response.start", "status": 408, "headers": _CLOSE})
        await self.send({"type": "http.response.body"})

    async def hangup(self) -> None:
        """Return when the client has gone, dropping whatever else it sends."""
        while not self._gone:
            await self._next()

    async def _next(self) -> Message:
        message = await self._receive()
        self._gone = self._gone or message["type"] == "http.disconnect"
        self._complete = not message.get("more_body")
        return message

    async def respond(self, response: Response) -> None:
        if self._gone:
            return
        headers = (*response.headers, (b"content-length", b"%d" % (len(response.body) + response.more_bytes)))
        await self.send({"type": "http.response.start", "status": response.status, "headers": headers})
        last = self._complete and not response.more
        await self.send({"type": "http.response.body", "body": response.body, "more_body": not last})
        if not last and (response.more is None or await self._stream(response.more, response.more_bytes)):
            await self._finish_unread()

    async def _stream(self, more: Callable[[], Awaitable[bytes]], left: int) -> bool:
        """Whether all was sent. If not, the socket is closed early, which tells the client so."""

        async def watch() -> None:
            await self.hangup()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            while left and (piece := await more()):
                await self.send({"type": "http.response.body", "body": piece, "more_body": True})
                left -= len(piece)
            nursery.cancel_scope.cancel()
        return not left

    async def _finish_unread(self) -> None:
        with trio.move_on_after(LINGER_SECONDS):
            while not self._complete:
                await self._next()
        async with trio.open_nursery() as nursery:
            # Hypercorn cannot end the exchange while its queue of unread pieces is full.
            nursery.start_soon(self.hangup)
            await self.send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()


def _values(json: bytes) -> int:
    """About how many: each is followed by a comma or a closing bracket, outside any string."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    between_strings = b"".join(unescaped.split(b'"', 4 * REQUEST_VALUES)[::2])
    return sum(map(between_strings.count, b",]}"))
