"""A server's tools as every assistant can take them. One bad tool would fail all of an assistant's requests."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .link import Voice
from .schemas import UnusableError, portable_schema

LONGEST_NAME = 40
_LONGEST_SERVER = 20
_LARGEST_LISTING = 100_000
# A shorter secret, such as "true", is likelier to be a word of the schema.
_SHORTEST_SECRET = 8
# What the protocol assumes of a tool that does not say.
_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


@dataclass(frozen=True)
class Tool:
    original_name: str
    listing: dict[str, Any]


@dataclass(frozen=True)
class Catalog:
    # By the name that assistants see.
    tools: dict[str, Tool] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)


def prefix(server: str) -> str:
    """No server's prefix begins another's, since the part in the middle never has two underscores in a row."""
    plain = _plain(server.lower())
    return f"mcp__{plain if 0 < len(plain) <= _LONGEST_SERVER else _marked(server, _LONGEST_SERVER)}__"


def catalog(server: str, listed: list[Any], voice: Voice) -> Catalog:
    made, start = Catalog(), prefix(server)
    room = LONGEST_NAME - len(start)
    named = [each for each in listed if isinstance(each, dict) and isinstance(each.get("name"), str)]
    if len(named) < len(listed):
        made.left_out.append(("?", "it has no name"))
    rivals = Counter(_plain(name) for name in {each["name"] for each in named})
    for tool in named:
        original, plain = tool["name"], _plain(tool["name"])
        fits = 0 < len(plain) <= room and (plain == original or rivals[plain] == 1)
        name = start + (plain if fits else _marked(original, room))
        try:
            if name in made.tools:
                raise UnusableError("another tool has its name")
            if voice.hide(original, _SHORTEST_SECRET) != original:
                raise UnusableError("its name holds a secret")
            made.tools[name] = Tool(original, {"name": name} | voice.hide(_listing(tool), _SHORTEST_SECRET))
        except UnusableError as error:
            made.left_out.append((voice.line(original)[:128], voice.line(str(error))))
    return made


def _listing(tool: dict[str, Any]) -> dict[str, Any]:
    """Without the output schema: a client that disliked it would refuse good results."""
    match tool:
        case {"execution": {"taskSupport": "required"}}:
            raise UnusableError("it runs only as a task, which Ryvna does not relay")
    said = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    hints = _HINTS | {hint: said[hint] for hint in _HINTS if isinstance(said.get(hint), bool)}
    if hints["readOnlyHint"]:
        hints["destructiveHint"] = False
    title, description = tool.get("title") or said.get("title"), tool.get("description")
    listing = {
        "title": title if isinstance(title, str) else tool["name"],
        "description": description if description and isinstance(description, str) else tool["name"],
        "inputSchema": portable_schema(tool.get("inputSchema")),
        "annotations": hints,
    }
    try:
        if len(json.dumps(listing, allow_nan=False)) > _LARGEST_LISTING:
            raise UnusableError("its description and schema are too large")
    except ValueError:
        raise UnusableError("its schema has a number that JSON does not have") from None
    return listing


def _plain(name: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()))


def _marked(name: str, room: int) -> str:
    """Its beginning and a mark of the whole, which is the same at every start."""
    mark = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{_plain(name)[: room - 7].rstrip('_')}_{mark}".lstrip("_")
