"""A record's fields, however they are spelled. What cannot be read raises a ValueError that says why."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from .found import Note
from .times import moment

Fields = dict[str, Any]

_CREATED = ("createdat", "created", "createdatiso", "datecreated", "date", "timestamp")
_UPDATED = ("updatedat", "modified", "updated", "updatedatiso", "datemodified", "lastmodified")


@lru_cache(maxsize=256)
def plain_key(key: str) -> str:
    """The same for `created_at`, `createdAt` and `Created At`."""
    return "".join(filter(str.isalnum, key.lower()))


def fields_of(value: Any) -> Fields:
    return {plain_key(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def text(value: Any, field: str) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, (dict, list, bool)):
        raise ValueError(f"The {field} must be text.")
    return "" if value is None else str(value)


def tags(value: Any) -> list[str]:
    """From a list, "a, b" or "#a #b"."""
    if not value:
        return []
    if isinstance(value, str):
        value = value.replace(" #", ",").split(",")
    elif not isinstance(value, list):
        value = [value]
    return [text(tag, "tag").removeprefix("#") for tag in value]


def note(where: str, content: str, title: str, labels: Iterable[str], dated: Fields) -> Note:
    distinct = tuple(dict.fromkeys(filter(None, labels)))
    try:
        "".join((content, title, *distinct)).encode()
    except UnicodeEncodeError:
        raise ValueError("The text is not valid UTF-8. Save the file as UTF-8.") from None
    created, updated = (moment(dated.get(key) or None) for key in date_keys(dated))
    return Note(where, content, title or None, distinct, created or updated, updated or created)


def date_keys(fields: Fields) -> tuple[str, str]:
    return first_key(fields, *_CREATED), first_key(fields, *_UPDATED)


def first_key(fields: Fields, *keys: str) -> str:
    """The first that has a value, if any has."""
    return next(filter(fields.get, keys), keys[0])
