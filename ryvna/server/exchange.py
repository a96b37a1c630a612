"""One HTTP request and its response, straight on ASGI, for the paths where a framework costs too much."""

from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any

import trio

from ..core.errors import Code, RyvnaError, invalid

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Asgi = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

LARGEST_BODY = 1 << 20
BODY_SECONDS = 60
# How long a refused client may go on sending. Closing on it at once would reset the socket and lose the answer.
LINGER_SECONDS = 3

JSON: Headers = ((b"content-type", b"application/json"),)


@dataclass(slots=True)
class Response:
    status: int
    body: bytes
    headers: Headers = JSON


class Request:
    __slots__ = ("_complete", "_gone", "_receive", "headers", "origin", "scope")
    # The scheme and host for links in the answer.
    origin: str

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive = receive
        self._complete = self._gone = False

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @property
    def bearer(self) -> str | None:
        scheme, _, secret = self.header(b"authorization").partition(" ")
        return secret.strip() if scheme.lower() == "bearer" else None

    async def body(self) -> bytes:
        declared = self.headers.get(b"content-length", b"")
        size = int(declared) if declared.isdigit() else 0
        body = bytearray()
        with trio.move_on_after(BODY_SECONDS):
            while max(size, len(body)) <= LARGEST_BODY:
                if self._complete:
                    return bytes(body)
                body += await self.chunk()
            raise RyvnaError(Code.TOO_LARGE, "A request body can hold 1 MiB. Send less at once.")
        raise invalid(f"The request body did not arrive within {BODY_SECONDS} seconds.")

    async def chunk(self) -> bytes:
        message = await self._next()
        if self._gone:
            raise invalid("The request was cut off.")
        chunk: bytes = message["body"]
        return chunk

    async def hangup(self) -> None:
        """Return when the client has gone, dropping whatever else it sends."""
        while not self._gone:
            await self._next()

    async def _next(self) -> Message:
        message = await self._receive()
        self._gone = message["type"] == "http.disconnect"
        self._complete = not message.get("more_body")
        return message

    async def respond(self, send: Send, response: Response) -> None:
        headers = (*response.headers, (b"content-length", b"%d" % len(response.body)))
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        if self._complete:
            await send({"type": "http.response.body", "body": response.body})
        else:
            await send({"type": "http.response.body", "body": response.body, "more_body": True})
            await self.finish(send)

    async def finish(self, send: Send) -> None:
        """End a response to a request whose body may not have been read."""
        with trio.move_on_after(LINGER_SECONDS):
            while not self._complete:
                await self._next()
        async with trio.open_nursery() as nursery:
            # Hypercorn cannot end the exchange while its queue of unread pieces is full.
            nursery.start_soon(self.hangup)
            await send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()
