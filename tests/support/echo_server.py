"""An MCP server on the SDK: on stdio, or with the argument "streamable-http" or "sse" on a port that it prints."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp_types import CallToolResult, TextContent

server = MCPServer("echo", log_level="ERROR")


@server.tool()
def echo(text: str, times: int = 1) -> str:
    """Say it back."""
    return text * times


@server.tool()
def picture():
    return Image(data=b"not much of a picture", format="png")


@server.tool()
def numbers() -> CallToolResult:
    """Only the modern era allows structured content that is no object."""
    return CallToolResult(content=[TextContent(text="[1, 2]")], structured_content=[1, 2])


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return "done"


if len(sys.argv) == 1:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
