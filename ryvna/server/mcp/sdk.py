"""The SDK owns the protocol. It is given every message that is not a plainly well-formed tool call."""

from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import mcp_types
import msgspec
from mcp.server import Server
from mcp.server.caching import CacheableMethod, CacheHint
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from ... import __version__
from ...core.errors import RyvnaError
from ...service.pipeline import Caller, Pipeline
from ..exchange import Message, Request, Response
from .tools import INSTRUCTIONS, TOOLS, call_tool, tools_for

# A connection's tools change only when its owner reconnects it.
_FRESH = CacheHint(ttl_ms=60_000, scope="private")


@dataclass
class _Visit:
    """Carried in the ASGI scope, through the SDK, to the handlers."""

    caller: Caller
    refusal: RyvnaError | None = None


class Sdk:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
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
        visit, response = _Visit(caller), Response(500, b"")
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
        return {"resultType": "complete", "tools": tools_for(_visit(context).caller.connection.scopes)}

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> Any:
        visit, operation = _visit(context), TOOLS.get(params.name)
        if operation is None:
            raise MCPError(
                mcp_types.INVALID_PARAMS, f"Unknown tool {params.name[:80]!r}. List the tools again."
            )
        try:
            answer, failed = await call_tool(self._pipeline, visit.caller, operation, params.arguments)
        except RyvnaError as refusal:
            visit.refusal = refusal
            raise MCPError(mcp_types.INVALID_REQUEST, refusal.message) from None
        return mcp_types.CallToolResult(
            content=[mcp_types.TextContent(type="text", text=answer.decode())],
            structured_content=msgspec.json.decode(answer),
            is_error=failed,
        )


async def _none_of(kind: str, context: object, params: object) -> Any:
    return {"resultType": "complete", kind: []}


def _visit(context: ServerRequestContext[Any]) -> _Visit:
    assert context.request is not None
    visit: _Visit = context.request.scope["ryvna"]
    return visit
