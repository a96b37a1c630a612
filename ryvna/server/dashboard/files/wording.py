"""Refusals are written for assistants, and name tools and arguments. These are the same for a person."""

from collections.abc import Iterator
from contextlib import contextmanager

from ....core.errors import Code, RyvnaError

_PLAIN = {
    Code.NOT_FOUND: "No such file. It may have been deleted, or is no longer shared with you.",
    Code.NAME_EXISTS: "You have another file with this name.",
    Code.VERSION_CONFLICT: "A newer version was saved meanwhile, so nothing was done. Look at it first.",
    Code.INVALID_CURSOR: "This page of the list is out of date. Open Files to start again.",
    Code.IDEMPOTENCY_CONFLICT: "This form was already sent once. Send it again if you mean to.",
}


@contextmanager
def plain_words(missing: str = _PLAIN[Code.NOT_FOUND]) -> Iterator[None]:
    try:
        yield
    except RyvnaError as error:
        error.message = missing if error.code is Code.NOT_FOUND else _PLAIN.get(error.code, error.message)
        raise
