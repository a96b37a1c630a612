"""The records of a JSON or JSON Lines text, one at a time and with their lines.

A parser of whole documents knows no lines, holds everything at once, and gives up at the first fault.
"""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from .fields import plain_key

# The lists that hold records, in an object that wraps them.
LISTS = frozenset(("memories", "results", "entities", "relations"))

_OWN_TEXT = frozenset(("content", "memory", "observations"))
_MAX_RECORD_CHARACTERS = 2**23
_MAX_BROKEN = 10_000
_GAP = re.compile(r"[\s,\ufeff]*")
_KEY = re.compile(r'"([^"\n]*)"\s*:\s*')
_NEXT_LINE = re.compile(r"\n[ \t]*(?=\{)")
_NEXT_DOCUMENT = re.compile(r"\n(?=\{)")
_NEXT_IN_LINE = re.compile(r',\s*(?=\{\s*")')
_decode = json.JSONDecoder().raw_decode


class Broken(Exception):
    """Stands in for the value of a record that is not JSON."""


class Record(NamedTuple):
    line: int
    # The name of the list that holds it, if any.
    within: str
    value: Any


def records(text: str, lists: frozenset[str] = LISTS) -> Iterator[Record]:
    broken = 0
    for record in _Scanner(text, lists).documents():
        yield record
        broken += isinstance(record.value, Broken)
        if broken == _MAX_BROKEN:
            yield record._replace(value=Broken("Too many records are broken. The rest was not read."))
            return


class _Scanner:
    def __init__(self, text: str, lists: frozenset[str]) -> None:
        self._text, self._lists = text, lists
        self._at = self._counted = 0
        self._line = 1

    def documents(self) -> Iterator[Record]:
        while first := self._peek():
            if first == "[":
                yield from self._list("")
                continue
            start, line = self._at, self._line_here()
            try:
                value = self._value()
            except Broken as broken:
                value = broken
            if first == "{" and (isinstance(value, Broken) or self._wraps(value)):
                end, self._at = self._at, start
                if (yield from self._wrapper()):
                    continue
                self._at = end
            yield Record(line, "", value)
            if isinstance(value, Broken):
                self._skip_to(_NEXT_DOCUMENT if self._text.startswith("{\n", start) else _NEXT_LINE)

    def _wraps(self, value: dict[str, Any]) -> bool:
        lists = {plain_key(key) for key, each in value.items() if isinstance(each, list)}
        return not lists.isdisjoint(self._lists) and _OWN_TEXT.isdisjoint(map(plain_key, value))

    def _wrapper(self) -> Generator[Record, None, bool]:
        """Says whether the object was one."""
        found = False
        self._at += 1
        try:
            while self._peek() != "}":
                if not (key := _KEY.match(self._text, self._at)):
                    raise Broken("The JSON is broken or cut off here, and the rest was not read.")
                self._at, name = key.end(), plain_key(key[1])
                if self._peek() != "[":
                    self._value()
                elif name in self._lists:
                    found = True
                    if not (yield from self._list(name)):
                        return True
                else:
                    self._pass_list()
            self._at += 1
        except Broken as broken:
            if found:
                yield Record(self._line_here(), "", broken)
                self._skip_to(_NEXT_DOCUMENT)
        return found

    def _list(self, name: str) -> Generator[Record, None, bool]:
        """Says whether the list's end was found."""
        self._at += 1
        while (first := self._peek()) != "]":
            line = self._line_here()
            if not first:
                yield Record(line, name, Broken("The file is cut off: its list of records never ends."))
                return False
            try:
                yield Record(line, name, self._value())
            except Broken as broken:
                yield Record(line, name, broken)
                if not self._skip_to(self._next_sibling()):
                    return False
        self._at += 1
        return True

    def _pass_list(self) -> None:
        self._at += 1
        while self._peek() != "]":
            self._value()
        self._at += 1

    def _value(self) -> Any:
        """Decodes from a slice, since each JSONDecodeError counts the lines of all that it was given."""
        size = 2048
        while size <= _MAX_RECORD_CHARACTERS:
            piece = self._text[self._at : self._at + size]
            try:
                value, length = _decode(piece)
            except json.JSONDecodeError as error:
                ran_out = error.pos > size - 16 or error.msg.startswith("Unterminated")
                if len(piece) < size or not ran_out:
                    raise Broken(f"The record is not valid JSON: {error.msg.removesuffix(' at')}.") from None
                size *= 8
            except (RecursionError, ValueError):
                break
            else:
                self._at += length
                return value
        raise Broken("The record is too large or too deeply nested.")

    def _next_sibling(self) -> re.Pattern[str]:
        """Where the next record begins or the list ends, going by the layout of the record at hand."""
        _, newline, indent = self._text[max(0, self._at - 80) : self._at].rpartition("\n")
        if not newline or indent.strip():
            return _NEXT_IN_LINE
        return re.compile(rf"\n{indent}(?=\{{)|\n[ \t]{{0,{max(0, len(indent) - 1)}}}(?=\])")

    def _skip_to(self, pattern: re.Pattern[str]) -> bool:
        found = pattern.search(self._text, self._at)
        self._at = found.end() if found else len(self._text)
        return bool(found)

    def _peek(self) -> str:
        gap = _GAP.match(self._text, self._at)
        assert gap
        self._at = gap.end()
        return self._text[self._at : self._at + 1]

    def _line_here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line
