"""The SDK owns the protocol. It is given every message that is not a plainly well-formed tool call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import mcp_types
from mcp.server import Server
from mcp.server.caching import CacheableMethod, CacheHint
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ... import __version__
from ...core.errors import RyvnaError
from ...service.gateway.calls import Gateway
from ...service.pipeline import Caller, Pipeline
from ..exchange import Message, Request, Response
from . import repeats
from .relay import as_result, relay
from .tools import INSTRUCTIONS, TOOLS, call_tool, tools_for

# A connection's tools change only when it is reconnected, or with the gateway's servers.
_FRESH = CacheHint(ttl_ms=60_000, scope="private")


@dataclass
class _Visit:
    """Carried in the ASGI scope, through the SDK, to the handlers."""

    caller: Caller
    # Its tools from the gateway, if they have been looked up.
    relayed: list[dict[str, Any]] | None = None
    refusal: RyvnaError | None = None


class Sdk:
    def __init__(self, pipeline: Pipeline, gateway: Gateway) -> None:
        self._pipeline, self._gateway = pipeline, gateway
        self._repeats = repeats.Repeats()
        self.server: Server[Any] = Server(
            "ryvna",
            title="Ryvna",
            version=__version__,
            instructions=INSTRUCTIONS,
            cache_hints=dict.fromkeys(get_args(CacheableMethod), _FRESH),
            # No tool mirrors an argument in a header. Without this the SDK lists the tools at every call.
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # The conformance suite asks for these whether or not a server offers them.
            on_list_prompts=partial(_none_of, "prompts"),
            on_list_resources=partial(_none_of, "resources"),
            on_list_resource_templates=partial(_none_of, "resourceTemplates"),
        )
        self.server.middleware.clear()  # OpenTelemetry
        self.manager = StreamableHTTPSessionManager(self.server, stateless=True, json_response=True)

    async def answer(self, request: Request, caller: Caller, body: bytes) -> Response:
        question = repeats.question_in(body) if request.scope["method"] == "POST" else None
        if question is None:
            return await self._ask(request, _Visit(caller), body)
        visit = _Visit(caller, await self._gateway.tools(caller) if question.method == "tools/list" else [])
        if visit.relayed:
            return await self._ask(request, visit, body)
        asked = repeats.gist(request, question, caller.connection.scopes)
        if (response := self._repeats.answer(asked, question)) is None:
            response = await self._ask(request, visit, body)
            self._repeats.keep(asked, response)
        return response

    async def _ask(self, request: Request, visit: _Visit, body: bytes) -> Response:
        response = Response(500, b"")
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await request.hangup()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                response.status = message["status"]
                response.headers = tuple(pair for pair in message["headers"] if pair[0] != b"content-length")
            else:
                response.body += message.get("body", b"")

        await self.manager.handle_request({**request.scope, "ryvna": visit}, receive, send)
        if visit.refusal:
            raise visit.refusal
        return response

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> Any:
        with _visit(context) as visit:
            relayed = await self._gateway.tools(visit.caller) if visit.relayed is None else visit.relayed
        return {"resultType": "complete", "tools": [*tools_for(visit.caller.connection.scopes), *relayed]}

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> Any:
        with _visit(context) as visit:
            caller = visit.caller
            if operation := TOOLS.get(params.name):
                return as_result(*await call_tool(self._pipeline, caller, operation, params.arguments))
            modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
            return await relay(self._gateway, caller, params.name, params.arguments, modern)


async def _none_of(kind: str, context: object, params: object) -> Any:
    return {"resultType": "complete", kind: []}


@contextmanager
def _visit(context: ServerRequestContext[Any]) -> Iterator[_Visit]:
    """Who is calling. A refusal of their credential is carried past the SDK, to be answered by HTTP."""
    assert context.request is not None
    visit: _Visit = context.request.scope["ryvna"]
    try:
        yield visit
    except RyvnaError as refusal:
        visit.refusal = refusal
        raise MCPError(mcp_types.INVALID_REQUEST, refusal.message) from None
