"""One conversation with a server, from the handshake to whatever ends it."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import mcp_types
import trio
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import CallToolResult

from ... import __version__
from .config import ServerConfig
from .link import Link, Voice
from .portable import Catalog, catalog
from .stdio import over_stdio
from .web import HTTP_FAILURE, over_sse, over_streamable_http

MOST_TOOLS = 1000
MOST_PAGES = 100
_RELIST_SECONDS = 0.5

Transport = Callable[[Link], AbstractAsyncContextManager[tuple[Any, Any]]]
# In the order of trying. Some older programs exit when the first request is not the handshake.
_WAYS: dict[str, list[tuple[Transport, str]]] = {
    "stdio": [(over_stdio, "auto"), (over_stdio, "legacy")],
    "streamable-http": [(over_streamable_http, "auto")],
    "sse": [(over_sse, "legacy")],
    "http": [(over_streamable_http, "auto"), (over_sse, "legacy")],
}


class NoAnswerError(Exception):
    """Its text completes "The server ..."."""


async def converse(config: ServerConfig, voice: Voice, use: Callable[["Session"], Awaitable[None]]) -> str:
    """Connect, and `use` the session until that returns or the server fails. Returns why it ended."""
    if config.problem:
        return f"cannot be used: {config.problem.rstrip('.')}"
    # These quote URLs and whatever a server sent. What matters of it is reported here, without secrets.
    for name in ("mcp.client", "client", "httpx2", "httpcore2"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    deadline = trio.current_time() + config.timeout_secs
    causes = []
    for transport, mode in _WAYS[config.transport]:
        session = Session(Link(config, voice))
        causes.append(await session.run(transport, mode, deadline, use))
        if session.greeted:
            return causes[-1]
        if not session.link.answered or trio.current_time() >= deadline:
            break
    # A URL that is not for Streamable HTTP says so with one of these, and then SSE's failure is the news.
    return causes[-1] if causes[0].endswith(("status 404", "status 405")) else causes[0]


class Session:
    catalog: Catalog
    _client: Client

    def __init__(self, link: Link) -> None:
        self.link = link
        self.greeted = False
        self._stale = trio.Event()
        self._listed: list[Any] = []

    async def run(
        self, transport: Transport, mode: str, deadline: float, use: Callable[["Session"], Awaitable[None]]
    ) -> str:
        link = self.link
        client = Client(
            _watched(transport, link),
            mode=mode,
            client_info=mcp_types.Implementation(name="ryvna", version=__version__),
            message_handler=self._notice,
            middleware=[self._keep_listing],
            validate_tool_results=False,
            cache=None,
        )
        link.scope.deadline = deadline
        try:
            with link.scope:
                async with client as self._client:
                    self.greeted = True
                    await self._list()
                    link.scope.deadline = float("inf")
                    await use(self)
                    link.end("was stopped")
        except Exception as error:
            link.end(_explain(error))
        finally:
            link.end(link.silence() if trio.current_time() >= link.scope.deadline else "was stopped")
        assert link.cause
        return link.cause

    async def follow_tools(self, changed: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._subscribe)
            while True:
                await self._stale.wait()
                self._stale = trio.Event()
                with trio.fail_after(self.link.config.timeout_secs):
                    await self._list()
                changed()
                await trio.sleep(_RELIST_SECONDS)

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        """Not `Client.call_tool`, which sends some calls twice."""
        try:
            with trio.fail_after(self.link.config.timeout_secs):
                result = await self._client.session.call_tool(name, arguments, allow_input_required=True)
        except trio.TooSlowError:
            raise NoAnswerError(self.link.silence()) from None
        except Exception as error:
            if isinstance(error, MCPError) and not _is_from_transport(error):
                said = error.error.model_dump(mode="json", exclude_none=True)
                return self._error(f"MCP error {error.code}: {error.error.message}", {"error": said})
            raise NoAnswerError(self.link.cause or self.link.voice.line(_explain(error))) from None
        if not isinstance(result, CallToolResult):
            return self._error("The tool asked for sampling or for a person's input, which Ryvna declines.")
        if result.meta:
            # These describe the hop that has just ended.
            kept = {k: v for k, v in result.meta.items() if not k.startswith("io.modelcontextprotocol/")}
            result.meta = kept or None
        return self._without_secrets(result) if result.is_error else result

    def _error(self, text: str, structured: dict[str, Any] | None = None) -> CallToolResult:
        result = CallToolResult(content=[mcp_types.TextContent(text=text)], is_error=True)
        if structured:
            result.structured_content = structured
        return self._without_secrets(result)

    def _without_secrets(self, result: CallToolResult) -> CallToolResult:
        hide = self.link.voice.hide
        for block in result.content:
            if isinstance(block, mcp_types.TextContent):
                block.text = hide(block.text)
        if result.structured_content is not None:
            result.structured_content = hide(result.structured_content)
        return result

    async def _list(self) -> None:
        self._listed, cursor = [], None
        for _ in range(MOST_PAGES if self._client.server_capabilities.tools is not None else 0):
            cursor = (await self._client.list_tools(cursor=cursor)).next_cursor
            if not cursor or len(self._listed) > MOST_TOOLS:
                break
        listed, self._listed = self._listed, []
        if cursor or len(listed) > MOST_TOOLS:
            raise NoAnswerError(f"lists more than {MOST_TOOLS} tools or {MOST_PAGES} pages of them")
        self.catalog = await trio.to_thread.run_sync(catalog, self.link.config.name, listed, self.link.voice)

    async def _keep_listing(self, request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        """The SDK would refuse a whole list for one bad tool, so it is shown only what it needs for calls."""
        result = await call_next(request)
        if request.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        self._listed += result["tools"]
        plain = []
        for tool in result["tools"]:
            match tool:
                case {"name": str(name), "inputSchema": {"properties": dict(fields)}}:
                    fields = {key: each for key, each in fields.items() if isinstance(each, dict)}
                    plain.append({"name": name, "inputSchema": {"type": "object", "properties": fields}})
        return result | {"tools": plain}

    async def _notice(self, message: object) -> None:
        if isinstance(message, mcp_types.ToolListChangedNotification):
            self._stale.set()

    async def _subscribe(self) -> None:
        """A server of the modern era tells of changes only when asked."""
        tools = self._client.server_capabilities.tools
        pause = 1
        with suppress(ListenNotSupportedError):
            while tools and tools.list_changed:
                with suppress(MCPError, SubscriptionLost):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._stale.set()  # For what changed while nobody listened.
                        async for _ in changes:
                            self._stale.set()
                await trio.sleep(pause := min(pause * 2, 60))


@asynccontextmanager
async def _watched(transport: Transport, link: Link) -> AsyncIterator[tuple[Any, Any]]:
    async with transport(link) as (incoming, outgoing):
        yield _Incoming(incoming, link), outgoing


class _Incoming:
    """A transport's messages. The SDK tells nobody when they end, and starts a task for each one unasked."""

    def __init__(self, stream: Any, link: Link) -> None:
        self._stream, self._link = stream, link

    async def __aenter__(self) -> "_Incoming":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> "_Incoming":
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._stream)
        except StopAsyncIteration:
            self._link.end("closed the connection")
            raise
        if isinstance(item, Exception) or isinstance(item.message, mcp_types.JSONRPCNotification):
            self._link.count_noise()
        elif isinstance(item.message, mcp_types.JSONRPCRequest):
            self._link.count_noise(20)
        return item


def _is_from_transport(error: MCPError) -> bool:
    """The SDK words some failures as if the server had sent them."""
    return (
        type(error) is ConnectionClosedError
        or error.code in (HTTP_FAILURE, mcp_types.PARSE_ERROR)
        or error.error.message.startswith(
            ("SSE stream", "Redirect to", "Unexpected content type", "server answered a request with 202")
        )
    )


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case NoAnswerError():
            return str(error)
        case ConnectionClosedError():
            return "closed the connection"
        case trio.TooSlowError():
            return "did not list its tools in time"
        case MCPError() if error.code == HTTP_FAILURE:
            return error.error.message
        case MCPError() if error.error.message.startswith("Redirect to"):
            return "redirects to another address, which Ryvna does not follow"
        case MCPError() if not _is_from_transport(error):
            return f"answered with the error {error.error.message!r}"
    # Such an error quotes a cut piece of what was sent, in which a secret would not be found.
    return f"sent something that is not MCP, or is too large ({type(error).__name__})"
