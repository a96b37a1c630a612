"""A call of another server's tool, as both the SDK and the shortcut answer it."""

from typing import Any

import mcp_types
import msgspec
from mcp.shared.exceptions import MCPError

from ...core.errors import Code, RyvnaError
from ...service.gateway.calls import Gateway
from ...service.pipeline import Caller
from .tools import as_tool_error


async def relay(
    gateway: Gateway, caller: Caller, name: str, arguments: dict[str, Any] | None, modern: bool
) -> mcp_types.CallToolResult:
    try:
        result = await gateway.call(caller, name, arguments or {})
    except Exception as error:
        if isinstance(error, RyvnaError) and error.code is Code.NOT_FOUND:
            problem = f"Unknown tool {name[:80]!r}. List the tools again."
            raise MCPError(mcp_types.INVALID_PARAMS, problem) from None
        return as_result(as_tool_error(error), True)
    if not modern and not isinstance(result.structured_content, dict | None):
        # Earlier revisions allow only an object. This is how the SDK's own servers wrap anything else.
        result.structured_content = {"result": result.structured_content}
    return result


def as_result(envelope: bytes, failed: bool) -> mcp_types.CallToolResult:
    return mcp_types.CallToolResult(
        content=[mcp_types.TextContent(type="text", text=envelope.decode())],
        structured_content=msgspec.json.decode(envelope),
        is_error=failed,
    )
