"""Input that looks destructive raises a call to t3. This catches slips and plain attempts, not disguised ones."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from ..errors import invalid
from .records import Request, Tier

DEFAULT_TIER: Tier = "t2"
# Input on which a pattern takes longer counts as dangerous.
_PATIENCE_SECONDS = 1

# The rest of one shell command.
_ON = r"[^\n;|&]{0,500}?"
_INTERPRETER = r"(?:(?:ba|z|k|da|fi)?sh|python[\d.]*|perl|ruby|node|iex|invoke-expression)\b"
_SHELL = rf"(?:sudo\s+(?:-\S+\s+)*)?(?:[\w/]{{0,40}}/)?{_INTERPRETER}"
_DOWNLOAD = r"(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"
_DISK = r"/dev/(?:sd|hd|vd|xvd|nvme|mmcblk|disk|mapper)"
_BUILT_IN = (
    ("a recursive delete", rf"\brm\b{_ON}\s(?:-[a-z]{{0,9}}r|--recursive)"),
    ("a recursive delete", rf"\b(?:rd|rmdir|del)\b{_ON}/s\b|\bremove-item\b{_ON}-recurse|\brmtree\b"),
    ("a recursive delete", rf"\bfind\b{_ON}\s-(?:delete|exec\s+rm)\b"),
    (
        "dropping or emptying a table",
        r"\bdrop(?:\s|/\*.{0,200}?\*/)+(?:table|database|schema)\b|\btruncate\s+table\b",
    ),
    ("deleting every row", r"\bdelete\s+from\s+[\w.\"`\[\]]+\s*(?:;|$)"),
    ("piping a download to a shell", rf"\b{_DOWNLOAD}[^\n]{{0,2000}}?\|\s*{_SHELL}"),
    ("piping a download to a shell", rf"(?:[<$]\(|`|\biex\s*\()\s*{_DOWNLOAD}"),
    ("overwriting a disk", rf"\b(?:mkfs|wipefs)\b|(?:\bof=|>\s*){_DISK}"),
    (
        "discarding work in git",
        rf"\bgit\b{_ON}\b(?:push\b{_ON}\s(?:--force|-f\b)|reset\b{_ON}--hard|clean\b{_ON}\s-[a-z]*f)",
    ),
    ("opening files to everyone", rf"\bchmod\b{_ON}\b0?777\b"),
    ("a fork bomb", r":\(\)\s*\{\s*:\s*\|\s*:"),
)


class Patterns:
    def __init__(self, added: Sequence[str] = ()) -> None:
        named = (*_BUILT_IN, *((f"the operator's pattern {each}", each) for each in added))
        self._compiled = [(name, _compile(each)) for name, each in named]

    def assess(self, server: str, tool: str, tier: Tier | None, arguments: dict[str, Any]) -> Request:
        danger = self._danger(arguments)
        raised: Tier = max(tier or DEFAULT_TIER, "t3" if danger else "t0")
        return Request(server, tool, json.dumps(arguments, sort_keys=True), raised, danger)

    def _danger(self, arguments: dict[str, Any]) -> str | None:
        keys: list[str] = []
        values = list(_strings(arguments, keys))
        # Each by itself, and then in a row both ways, since a command often comes in pieces.
        pieces = [" ".join(each.split()) for each in values]
        text = "\n".join([*keys, *values, " ".join(pieces), " ".join(_last_first(arguments))])
        for name, pattern in self._compiled:
            try:
                if pattern.search(text, timeout=_PATIENCE_SECONDS, concurrent=True):
                    return name
            except TimeoutError:
                return "input too hard to check"
        return None


def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.MULTILINE)
    except regex.error as error:
        raise invalid(f"{pattern!r} in dangerous_patterns is no regular expression: {error}.") from None


def _strings(value: Any, keys: list[str]) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str() as text:
                yield text
            case list() as items:
                waiting += reversed(items)
            case dict() as fields:
                keys += fields
                waiting += reversed(fields.values())


def _last_first(arguments: dict[str, Any]) -> Iterator[str]:
    """As in {"args": ["-r", "x"], "command": "rm"}."""
    return _strings(list(arguments.values())[::-1], [])
