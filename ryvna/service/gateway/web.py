"""MCP over HTTP: the SDK's two transports, on a client that bounds what it reads and names what went wrong.

The SDK follows a redirect only within the origin, so the operator's headers go nowhere else.
"""

import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from functools import cache
from typing import Any

import httpx2
import trio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import JSONRPCError

from ... import __version__
from .link import LARGEST_MESSAGE, TOO_LARGE, Link

# The code of an error that stands for an HTTP status, and not for anything that the server said in MCP.
HTTP_FAILURE = -31999
_GOODBYE_SECONDS = 0.5


@asynccontextmanager
async def over_streamable_http(link: Link) -> AsyncIterator[tuple[Any, Any]]:
    async with (
        _client(link, sse=False) as client,
        streamable_http_client(
            link.config.url,
            http_client=client,
            max_sse_event_size=LARGEST_MESSAGE,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def over_sse(link: Link) -> AbstractAsyncContextManager[tuple[Any, Any]]:
    def client(headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        return _client(link, sse=True)

    return sse_client(link.config.url, httpx_client_factory=client, max_sse_event_size=LARGEST_MESSAGE)


def _client(link: Link, sse: bool) -> httpx2.AsyncClient:
    headers = httpx2.Headers({"user-agent": f"ryvna/{__version__}"})
    headers.update(link.config.headers)
    # A few compressed bytes can unpack to any number.
    headers["accept-encoding"] = "identity"
    return httpx2.AsyncClient(headers=headers, timeout=None, transport=_Watchful(link, sse))


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Watchful(httpx2.AsyncHTTPTransport):
    def __init__(self, link: Link, sse: bool) -> None:
        super().__init__(verify=_certificates(), limits=httpx2.Limits(max_connections=None))
        self._link, self._sse = link, sse

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "DELETE":
            # The SDK would hold up a shutdown for this courtesy.
            with trio.move_on_after(_GOODBYE_SECONDS):
                await (await super().handle_async_request(request)).aclose()
            return httpx2.Response(204)
        try:
            response = await super().handle_async_request(request)
        except httpx2.TransportError as error:
            # A library's own words may quote the request.
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                self._link.end("has a certificate that could not be verified")
            elif isinstance(error, httpx2.ConnectError) or self._sse:
                self._link.end("could not be reached")
            raise
        self._link.answered = True
        if response.headers.get("content-encoding", "").lower() not in ("", "identity"):
            self._link.end("sent a compressed answer unasked")
            await response.aclose()
            raise httpx2.ReadError("compressed")
        # The standing stream of events has no end, and the SDK bounds each event of it.
        if request.method != "GET" or not response.is_success:
            response.stream = _Bounded(response.stream, self._link)
        return await self._refusal(request, response) if response.is_error else response

    async def _refusal(self, request: httpx2.Request, response: httpx2.Response) -> httpx2.Response:
        status, cause = response.status_code, f"answered with HTTP status {response.status_code}"
        async with aclosing(response):
            body = await response.aread()
        if self._sse:
            self._link.end(cause)
        elif request.method == "POST" and status in (400, 404) and "mcp-session-id" in request.headers:
            self._link.end("no longer knew the session")
        if status in (401, 403) or not _is_mcp_error(body):
            error = {"code": HTTP_FAILURE, "message": cause}
            return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": error})
        return httpx2.Response(status, content=body, headers={"content-type": "application/json"})


def _is_mcp_error(body: bytes) -> bool:
    try:
        JSONRPCError.model_validate_json(body)
    except ValueError:
        return False
    return True


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, link: Link) -> None:
        self._stream, self._link = stream, link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(aiter(self._stream)) as pieces:
            async for piece in pieces:
                size += len(piece)
                if size > LARGEST_MESSAGE:
                    self._link.end(TOO_LARGE)
                    raise httpx2.ReadError(TOO_LARGE)
                yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
