"""Every request starts here: Host and Origin are checked, and then MCP, REST or Quart answers it."""

import trio

from ..core.errors import Code, RyvnaError, invalid
from ..core.identity.scopes import FULL_ACCESS
from ..service.failures import as_refusal
from ..service.importing.uploaded import Imports
from . import envelope
from .addresses import Addresses
from .dashboard.memory import importing
from .exchange import Asgi, Headers, Message, Receive, Request, Response, Scope, Send
from .mcp.endpoint import McpEndpoint
from .rest.endpoint import RestEndpoint

# Closing a socket is quick, but a shield must never be open-ended.
_CLOSE_SECONDS = 5
# A request is dropped when its body has not moved for a whole round of this length.
STALL_SECONDS = 60


class Gate:
    def __init__(
        self, addresses: Addresses, mcp: McpEndpoint, rest: RestEndpoint, imports: Imports, pages: Asgi
    ) -> None:
        self._addresses = addresses
        self._mcp = mcp
        self._rest = rest
        self._imports = imports
        self._pages = pages
        self._open: set[Request] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if scope["type"] == "lifespan":
            return await self._pages(scope, receive, send)
        request, path = Request(scope, receive, send), scope["path"]
        self._open.add(request)
        try:
            self._addresses.locate(request)
            if not path.startswith("/"):
                raise invalid("A request's target is a path that starts with a slash.")
            response = await self._answer(request, path) if path.startswith("/api/") else None
        except Exception as error:
            refusal = as_refusal(error)
            response = envelope.refusal(
                refusal, _challenge(request, refusal) if refusal.code.status == 401 else ()
            )
        finally:
            self._open.remove(request)
        if response is None:
            return await self._pages({**scope, "ryvna": request}, receive, _closing_properly(send))
        return await request.respond(response)

    async def _answer(self, request: Request, path: str) -> Response | None:
        if b"origin" in request.headers:
            self._addresses.check_page_origin(request.header(b"origin"), request.host)
        if path in ("/api/mcp", "/api/mcp/"):
            return await self._mcp.answer(request)
        if path == importing.UPLOAD_PATH and request.scope["method"] == "PUT":
            return await importing.upload(self._imports, request)
        return await self._rest.answer(request) if path.startswith("/api/v1/") else None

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


def _challenge(request: Request, refusal: RyvnaError) -> Headers:
    """Tells a client where OAuth starts."""
    metadata = f"{request.origin}/.well-known/oauth-protected-resource/api/mcp"
    if request.scope["path"] == "/api/mcp/":
        metadata += "/"  # Clients want the resource to be the very URL that they were given.
    challenge = f'Bearer resource_metadata="{metadata}", scope="{" ".join(FULL_ACCESS)}"'
    if refusal.code is not Code.AUTH_REQUIRED:
        challenge += ', error="invalid_token"'
    return ((b"www-authenticate", challenge.encode()),)


def _closing_properly(send: Send) -> Send:
    """Quart-Trio cancels the last `send`, in which Hypercorn closes the socket or starts its idle timer."""

    async def shielded(message: Message) -> None:
        if message["type"] == "http.response.body" and not message.get("more_body"):
            with trio.move_on_after(_CLOSE_SECONDS, shield=True):
                await send(message)
        else:
            await send(message)

    return shielded
