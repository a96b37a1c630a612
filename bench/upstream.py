"""The MCP server that the gateway is measured with, on standard input and output."""

from typing import Any

import trio
from mcp.server import MCPServer

server = MCPServer("bench", log_level="WARNING")


@server.tool()
async def echo(text: str, wait_seconds: float = 0) -> dict[str, Any]:
    """Answers in Ryvna's own envelope, so that it is checked as every other call is."""
    await trio.sleep(wait_seconds)
    return {"ok": True, "data": {"text": text}}


if __name__ == "__main__":
    trio.run(server.run_stdio_async)
