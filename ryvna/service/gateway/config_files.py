"""Servers come from ryvna.toml and .mcp.json in the data folder, and from nowhere else."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from ...core.errors import invalid
from ...core.gateway.danger import Patterns
from ..settings import CONFIGURATION, FILE_NAME, Mcp, read_toml
from . import entries
from .config import GatewayConfig
from .entries import Entry
from .resolving import resolve

# What other clients note for themselves. Their approvals never count here.
_IGNORED = {
    "alwaysAllow",
    "autoApprove",
    "description",
    "dev",
    "disabled",
    "gallery",
    "timeout",
    "trust",
    "version",
}


def paths(folder: Path) -> list[Path]:
    """Whether or not they exist."""
    return [folder / name for name in CONFIGURATION]


def load(folder: Path) -> GatewayConfig:
    patterns = _section(folder / FILE_NAME).dangerous_patterns
    Patterns(patterns)
    servers = {name: resolve(name, entry, folder) for name, entry in listed(folder).items()}
    return GatewayConfig(servers, patterns)


def listed(folder: Path) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for file in filter(Path.exists, paths(folder)):
        for name, written in servers_in(file).items():
            if name in found:
                raise invalid(f"The server {name!r} is in both {FILE_NAME} and {file}. Keep one.")
            found[name] = entries.parse(name, written, file)
    return found


def servers_in(file: Path) -> dict[str, Any]:
    """As written, less those that another client has switched off."""
    if file.suffix == ".toml":
        return _section(file).servers
    return {
        name: {key: value for key, value in written.items() if key not in _IGNORED}
        for name, written in json_servers(read_json(file), file).items()
        if not written.get("disabled")
    }


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}", object_pairs_hook=_unrepeated)
    except (ValueError, RecursionError) as error:
        raise invalid(
            f"{file} is not plain JSON in UTF-8, without comments or trailing commas: {error}"
        ) from None


def json_servers(document: Any, file: Path) -> dict[str, dict[str, Any]]:
    """The part of the document that lists them. VS Code calls it "servers"."""
    match document:
        case {"mcpServers": dict(servers)} | {"servers": dict(servers)}:
            for name, written in servers.items():
                if not isinstance(written, dict):
                    raise invalid(f"The server {name!r} in {file} is not an object with a command or url.")
            return servers
        case dict() if not document:
            return {}
    raise invalid(f'{file} needs an object "mcpServers", with each server under its name.')


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} is given twice")
    return dict(pairs)


def _section(file: Path) -> Mcp:
    try:
        return msgspec.convert(read_toml(file).get("mcp", {}), Mcp)
    except ValueError as error:
        raise invalid(f"Bad value for mcp in {file}: {error}") from None
