"""Input that looks destructive raises a call to t3. This catches slips and plain attempts, not disguised ones."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from ..errors import invalid
from .records import Request, Tier

DEFAULT_TIER: Tier = "t2"
TOO_HARD = "input too hard to check"

# The rest of one shell command.
_ON = r"[^\n;|&]{0,500}?"
_INTERPRETER = r"(?:(?:ba|z|k|da|fi)?sh|python[\d.]*|perl|ruby|node|iex|invoke-expression)\b"
_SHELL = rf"(?:sudo\s+(?:-\S+\s+)*)?(?:[\w/]{{0,40}}/)?{_INTERPRETER}"
_RUN = rf"\b(?:eval\b|source\b|{_INTERPRETER})"
_DOWNLOAD = r"(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"
_DISK = r"/dev/(?:sd|hd|vd|xvd|nvme|mmcblk|disk|mapper)"
_BUILT_IN = (
    ("a recursive delete", rf"\brm\b{_ON}[\s'\"](?:-[a-z]{{0,9}}r|--recursive)"),
    (
        "a recursive delete",
        rf"\b(?:rd|rmdir|del)\b(?:{_ON}\s)?(?:/[a-z])*/s\b|\bremove-item\b{_ON}-recurse|\brmtree\b",
    ),
    ("a recursive delete", rf"\bfind\b{_ON}\s-(?:delete|exec\s+rm)\b"),
    (
        "dropping or emptying a table",
        r"\bdrop(?:\s|/\*.{0,200}?\*/)+(?:table|database|schema)\b|\btruncate\s+table\b",
    ),
    ("deleting every row", r"\bdelete\s+from\s+[\w.\"`\[\]]+\s*(?:;|$(?!\s*where\b))"),
    ("piping a download to a shell", rf"\b{_DOWNLOAD}[^\n]{{0,2000}}?\|\s*{_SHELL}"),
    ("piping a download to a shell", rf"{_RUN}[^\n]{{0,20}}?(?:\(|(?<=[\s\"])`)\s*{_DOWNLOAD}"),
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

    def assess(
        self, server: str, tool: str, tier: Tier | None, arguments: dict[str, Any], seconds: float = 2
    ) -> Request:
        """Input that takes longer than `seconds` to check counts as dangerous."""
        danger = self._danger(_as_text(arguments), time.monotonic() + seconds)
        raised: Tier = max(tier or DEFAULT_TIER, "t3" if danger else "t0")
        return Request(server, tool, json.dumps(arguments, sort_keys=True), raised, danger)

    def _danger(self, text: str, deadline: float) -> str | None:
        for name, pattern in self._compiled:
            try:
                if pattern.search(text, timeout=max(deadline - time.monotonic(), 0), concurrent=True):
                    return name
            except TimeoutError:
                return TOO_HARD
        return None


def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.MULTILINE)
    except regex.error as error:
        raise invalid(f"{pattern!r} in dangerous_patterns is no regular expression: {error}.") from None


def _as_text(arguments: dict[str, Any]) -> str:
    """Each string by itself, and then all in a row, since a command often comes in pieces.

    The row is also read with the fields backwards, for {"args": ["-r", "x"], "command": "rm"}.
    """
    keys: list[str] = []
    values, backwards = list(_strings(arguments, keys)), _strings(arguments, [], backwards=True)
    rows = (" ".join(" ".join(each).split()) for each in (values, backwards))
    return "\n".join(dict.fromkeys([*keys, *values, *rows]))


def _strings(value: Any, keys: list[str], backwards: bool = False) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str() as text:
                yield text
            case list() as items:
                waiting += reversed(items)
            case dict() as fields:
                keys += fields
                waiting += fields.values() if backwards else reversed(fields.values())
