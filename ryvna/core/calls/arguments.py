"""Arguments as models send them: nulls, numbers in strings and lists in strings are all understood."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.inspect import ListType, Metadata, StrType, StructType, Type, UnionType, type_info

from ..errors import Code, RyvnaError, invalid
from ..limits import LONGEST_WAIT_SECONDS

# Gemini CLI adds this to every tool's schema, and leaves it in the call.
_IGNORED = "wait_for_previous"
# No valid list takes more characters, and a far longer one would be slow to decode.
_LONGEST_LIST = 32_000


class Arguments(msgspec.Struct, frozen=True):
    """The base of each operation's arguments."""


Id = Annotated[str, Meta(min_length=1)]
IdempotencyKey = Annotated[
    str, Meta(min_length=1, max_length=256, description="Unique; reuse it to retry safely")
]
Limit = Annotated[int, Meta(ge=1, le=100)]
Cursor = Annotated[str, Meta(min_length=1, description="next_cursor of the last page")]
Version = Annotated[int, Meta(ge=1, le=2**31)]
WaitSeconds = Annotated[
    int,
    Meta(
        ge=0,
        le=LONGEST_WAIT_SECONDS,
        description="If empty, wait this long for a message; 25 suits most clients",
    ),
]
DEFAULT_LIMIT = 20


class Signature:
    """Turns what a client sent into one operation's arguments."""

    def __init__(self, arguments_type: type[Arguments]) -> None:
        self.type = arguments_type
        info = type_info(arguments_type)
        assert isinstance(info, StructType)
        types = {field.name: _plain(field.type) for field in info.fields}
        self.names = tuple(types)
        self.lists = {name for name, kind in types.items() if isinstance(kind, ListType)}
        # Models that must fill in every argument send "" for the ones they have no use for.
        self._absent_if_empty = {
            field.name for field in info.fields if not field.required and not _may_be_empty(types[field.name])
        }

    def decode(self, sent: Mapping[str, Any]) -> Arguments:
        given = {}
        for name, value in sent.items():
            if name not in self.names:
                if name == _IGNORED:
                    continue
                valid = ", ".join(self.names) or "none"
                raise invalid(f"Unknown argument {name[:80]!r}. The valid arguments are: {valid}.")
            if value is None or (value == "" and name in self._absent_if_empty):
                continue
            given[name] = _as_list(value) if name in self.lists and isinstance(value, str) else value
        try:
            return msgspec.convert(given, self.type, strict=False)
        except msgspec.ValidationError as error:
            problem = str(error).replace("`$.", "`")[:300]
            if problem.startswith(("Expected `str` of length <=", "Expected `array` of length <=")):
                raise RyvnaError(Code.TOO_LARGE, f"{problem}. Shorten it, or send it in parts.") from None
            raise invalid(f"{problem}. Correct that argument and call again.") from None


def _as_list(text: str) -> list[Any]:
    if len(text) <= _LONGEST_LIST:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text, type=list)
    return [text]


def _plain(kind: Type) -> Type:
    """The type without its metadata, and without the None that makes it optional."""
    if isinstance(kind, UnionType):
        return _plain(kind.types[0])
    return _plain(kind.type) if isinstance(kind, Metadata) else kind


def _may_be_empty(kind: Type) -> bool:
    return isinstance(kind, StrType) and not kind.min_length
