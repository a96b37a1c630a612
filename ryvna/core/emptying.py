"""Emptying a trash in small steps. Whatever has a damaged record stays in it, with all its history."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from ryvna_storage import Damaged, Table

from .errors import Code, RyvnaError
from .identity.records import Actor

T = TypeVar("T")


def step(
    owner: Actor,
    trash: Table[Any, T],
    room: int,
    is_due: Callable[[T], bool],
    verify: Callable[[Actor, T, int], None],
    erase: Callable[[Actor, T, int], int],
) -> bool:
    """Whether to take another. `verify` reads what `erase` will, and `erase` says how much room it used."""
    left, damaged = room, 0
    while left:
        row = next(islice(trash.audit(owner.tx, (owner.account.id,)), damaged, None), None)
        if row is None or (row[1] is not None and not is_due(row[1])):
            break
        if row[1] is not None and _is_sound(owner, row[1], left, verify):
            left -= erase(owner, row[1], left)
        else:
            damaged += 1
    # A refusal undoes its transaction, so it waits for a step that has erased nothing.
    if damaged and left == room:
        raise RyvnaError(
            Code.DATA_DAMAGED,
            "What is damaged stays in the trash, and the rest was erased. Ask the operator to run `ryvna check`.",
        )
    return bool(damaged) or not left


def _is_sound(owner: Actor, entry: T, limit: int, verify: Callable[[Actor, T, int], None]) -> bool:
    with suppress(Damaged):
        verify(owner, entry, limit)
        return True
    return False
