"""Every request starts here: Host and Origin are checked, and then MCP, REST or Quart answers it."""

import trio

from ..service.failures import as_refusal
from . import envelope
from .addresses import Addresses
from .exchange import Asgi, Message, Receive, Request, Scope, Send
from .mcp.endpoint import McpEndpoint
from .rest.endpoint import RestEndpoint

# Closing a socket is quick, but a shield must never be open-ended.
_CLOSE_SECONDS = 5
# A request is dropped when its body has not moved for a whole round of this length.
STALL_SECONDS = 60


class Gate:
    def __init__(self, addresses: Addresses, mcp: McpEndpoint, rest: RestEndpoint, pages: Asgi) -> None:
        self._addresses = addresses
        self._mcp = mcp
        self._rest = rest
        self._pages = pages
        self._open: set[Request] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        request, path = Request(scope, receive, send), scope["path"]
        self._open.add(request)
        try:
            self._check_addresses(request)
            if path in ("/api/mcp", "/api/mcp/"):
                response = await self._mcp.answer(request)
            elif path.startswith("/api/v1/"):
                response = await self._rest.answer(request)
            else:
                response = None
        except Exception as error:
            response = envelope.refusal(as_refusal(error))
        finally:
            self._open.remove(request)
        if response is None:
            return await self._pages(scope, receive, _closing_properly(send))
        return await request.respond(response)

    async def drop_stalled_requests(self) -> None:
        """One timer for all, because a deadline for each request would add a twentieth to a call."""
        async with trio.open_nursery() as nursery:
            while True:
                await trio.sleep(STALL_SECONDS)
                for request in self._open:
                    if request.silent_rounds is not None:
                        request.silent_rounds += 1
                        if request.silent_rounds == 2:
                            nursery.start_soon(request.give_up)

    def _check_addresses(self, request: Request) -> None:
        host = request.header(b"host")
        request.origin = self._addresses.origin_for(request.scope["scheme"], host)
        if b"origin" in request.headers:
            self._addresses.check_page_origin(request.header(b"origin"), host)


def _closing_properly(send: Send) -> Send:
    """Quart-Trio cancels the last `send`, in which Hypercorn closes the socket or starts its idle timer."""

    async def shielded(message: Message) -> None:
        if message["type"] == "http.response.body" and not message.get("more_body"):
            with trio.move_on_after(_CLOSE_SECONDS, shield=True):
                await send(message)
        else:
            await send(message)

    return shielded
