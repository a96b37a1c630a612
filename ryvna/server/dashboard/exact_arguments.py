"""A call's arguments as the owner reads them: JSON in which nothing is hidden."""

import json
from typing import NamedTuple

import regex

EXCERPT_CHARACTERS = 1200
EXCERPT_LINES = 24
# Indenting is slow, and multiplies the size of deeply nested input.
_MOST_TO_INDENT = 10_000
_INVISIBLE = regex.compile(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[ \n]]+", regex.V1)
# Escapes are taken in pairs, so that an escaped backslash before an n is no line break.
_LINE_BREAK = regex.compile(r"\\n|\\.(*SKIP)(*FAIL)")


class Shown(NamedTuple):
    text: str
    is_whole: bool = True
    has_invisible: bool = False


def whole(arguments: str) -> Shown:
    indent = 2 if len(arguments) <= _MOST_TO_INDENT else None
    text = json.dumps(json.loads(arguments), ensure_ascii=False, indent=indent)
    text, escaped = _INVISIBLE.subn(lambda found: json.dumps(found[0])[1:-1], text)
    return Shown(_LINE_BREAK.sub("\\g<0>\n", text), has_invisible=escaped > 0)


def excerpt(arguments: str) -> Shown:
    # As they are stored they are printable ASCII, so large ones need not be parsed.
    shown = whole(arguments) if len(arguments) <= _MOST_TO_INDENT else Shown(arguments)
    start = "\n".join(shown.text[:EXCERPT_CHARACTERS].split("\n")[:EXCERPT_LINES])
    return shown._replace(text=start, is_whole=start == shown.text)
