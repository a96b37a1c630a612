"""A listed server, as it is run: with every ${VAR} expanded, so that it holds secrets and must not be shown."""

from dataclasses import dataclass, field
from typing import Literal

from ...core.gateway.records import Tier

# "http" is a URL with no transport named: it is tried as Streamable HTTP, and then as SSE.
Transport = Literal["stdio", "streamable-http", "sse", "http"]


@dataclass(frozen=True, repr=False)
class ServerConfig:
    name: str
    transport: Transport
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    auto_connect: bool = True
    timeout_secs: float = 120
    tier_override: Tier | None = None
    # What must never appear in a listing, page, log or error.
    secrets: tuple[str, ...] = ()
    # Why it cannot be run, such as a variable that is not set. The other servers are not affected.
    problem: str | None = None


@dataclass(frozen=True)
class GatewayConfig:
    servers: dict[str, ServerConfig]
    dangerous_patterns: tuple[str, ...] = ()
