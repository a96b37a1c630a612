"""A server as it is written down, here or by another MCP client. No error quotes a value: it may be a secret."""

import re
from typing import Annotated, Any, get_args

import msgspec

from ...core.errors import invalid
from ...core.gateway.records import Tier
from .config import Transport

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*(?:_[A-Za-z0-9-]+)*")
LONGEST_NAME = 40

_CHOICES = {"transport": get_args(Transport), "tier_override": get_args(Tier)}
_OTHER_KEYS = {"type": "transport", "transportType": "transport", "serverUrl": "url", "httpUrl": "url"}
_OTHER_TRANSPORTS = {"streamablehttp": "streamable-http", "streamable_http": "streamable-http"}


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    transport: Transport | None = None
    command: str = ""
    args: list[str | int] = []
    env: dict[str, str | int | bool] = {}
    url: str = ""
    headers: dict[str, str | int] = {}
    auto_connect: bool = True
    timeout_secs: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 120
    tier_override: Tier | None = None

    def __post_init__(self) -> None:
        if bool(self.command.strip()) == bool(self.url.strip()):
            raise ValueError("Give either command or url")
        if self.transport and (self.transport == "stdio") != bool(self.command):
            raise ValueError(f"The transport {self.transport} needs a {'url' if self.command else 'command'}")
        if self.command and self.headers:
            raise ValueError("A command takes env, not headers")
        if self.url and (self.args or self.env):
            raise ValueError("A url takes headers, not args or env")
        if not all(re.fullmatch(r"[^=\s\0]+", name) for name in self.env):
            raise ValueError("A name in env is empty, or holds a space or =")
        if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in self.headers):
            raise ValueError("A name in headers is not that of an HTTP header")

    @property
    def kind(self) -> Transport:
        return self.transport or ("stdio" if self.command else "http")


def parse(name: str, written: Any, source: object) -> Entry:
    try:
        if not NAME.fullmatch(name) or len(name) > LONGEST_NAME:
            raise ValueError(
                f"A name has up to {LONGEST_NAME} letters, digits and hyphens, with single underscores between"
            )
        return msgspec.convert(_flattened(msgspec.convert(written, dict[str, Any])), Entry, strict=False)
    except ValueError as error:
        raise invalid(f"The server {name!r} in {source} cannot be used. {error}.") from None


def _flattened(written: dict[str, Any]) -> dict[str, Any]:
    pairs = [pair for pair in written.items() if pair[0] != "transport"]
    transport = written.get("transport")
    pairs += transport.items() if isinstance(transport, dict) else [("transport", transport)]
    fields: dict[str, Any] = {}
    for key, value in pairs:
        key = _OTHER_KEYS.get(key, key)
        if key == "allow_sampling" and value:
            raise ValueError("Ryvna runs no model, so allow_sampling cannot be true")
        if value is None or key == "allow_sampling":
            continue
        if key not in Entry.__struct_fields__:
            raise ValueError(f"Unknown key {key!r}. The keys are: {', '.join(Entry.__struct_fields__)}")
        if key in _CHOICES:
            value = _chosen(key, str(value).lower())
        if key in fields and fields[key] != value:
            raise ValueError(f"{key} is given twice")
        fields[key] = value
    return fields


def _chosen(key: str, value: str) -> str:
    value = _OTHER_TRANSPORTS.get(value, value)
    if value not in _CHOICES[key]:
        raise ValueError(f"{key} is one of {', '.join(_CHOICES[key])}")
    return value
