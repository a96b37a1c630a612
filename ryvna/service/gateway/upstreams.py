"""All the listed servers."""

from typing import TYPE_CHECKING, Any

from ...core.gateway.danger import Patterns
from .upstream import Upstream

if TYPE_CHECKING:
    from ..service import Service


class Upstreams:
    def __init__(self, service: "Service") -> None:
        self.patterns = Patterns()
        self.servers: dict[str, Upstream] = {}

    def serving(self, tool_name: str) -> Upstream | None:
        return None

    async def listings(self, names: list[str]) -> list[dict[str, Any]]:
        return []
