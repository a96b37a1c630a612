"""One listed server."""

from typing import TYPE_CHECKING, Any

from .config import ServerConfig

if TYPE_CHECKING:
    from mcp_types import CallToolResult


class Upstream:
    config: ServerConfig
    # By the name that assistants see.
    tools: dict[str, Any]

    async def ready(self) -> None:
        raise NotImplementedError

    async def call(self, name: str, arguments: dict[str, Any]) -> "CallToolResult":
        raise NotImplementedError
