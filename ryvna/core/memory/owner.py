"""What only the person may do: go back to a revision, and see, restore and empty the trash."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from .. import activity, emptying, quotas
from ..errors import Code, RyvnaError, not_found
from ..identity.records import Actor
from . import changes
from .records import FINGERPRINTS, REVISIONS, SERIALS, TRASH, Memory, Trashed

# Few enough that other writes wait only milliseconds behind a step.
REVISIONS_PER_STEP = 100


def restore_revision(actor: Actor, memory_id: str, version: int, expected_version: int) -> Memory:
    """Add a revision with the text of an earlier one."""
    _require_owner(actor)
    memory = changes.require(actor, memory_id, expected_version)
    text = changes.require_revision(actor, memory, version).text
    return changes.revise(actor, memory, text, "memory.reverted")


def list_trash(actor: Actor, before_serial: int | None = None) -> Iterator[Trashed]:
    """The last deleted first. To go on from an entry, pass its `memory.serial`."""
    _require_owner(actor)
    after = () if before_serial is None else (before_serial,)
    entries = TRASH.scan(actor.tx, (actor.account.id,), after, reverse=True)
    return (entry for entry in entries if changes.serial_of(actor, entry.memory.id))


def restore_from_trash(actor: Actor, memory_id: str) -> Memory:
    """Bring a memory back as it was, with the same version and times."""
    _require_owner(actor)
    serial = changes.serial_of(actor, memory_id)
    trashed = None if serial is None else TRASH.get(actor.tx, (actor.account.id, serial))
    if trashed is None:
        raise not_found("memory in the trash", "It may have been restored, or the trash emptied.")
    old = trashed.memory
    TRASH.delete(actor.tx, (actor.account.id, old.serial))
    memory = Memory(old.id, changes.renumber(actor, old.id), old.created_at, old.latest)
    changes.publish(actor, memory, "memory.restored")
    return memory


def empty_trash_step(actor: Actor, deleted_by: datetime) -> bool:
    """Erase some of what was in the trash at `deleted_by`. Repeat, a transaction each, while this is true."""
    _require_owner(actor)
    return emptying.step(
        actor, TRASH, REVISIONS_PER_STEP, lambda each: each.at <= deleted_by, _verify, _erase
    )


def _verify(actor: Actor, trashed: Trashed, limit: int) -> None:
    tx, key = actor.tx, (actor.account.id, trashed.memory.id)
    for revision in islice(REVISIONS.scan(tx, key), None if SERIALS.holds(tx, key) else limit):
        if revision.version == 1:
            FINGERPRINTS.get(tx, (actor.account.id, revision.text.fingerprint))


def _erase(actor: Actor, trashed: Trashed, limit: int) -> int:
    """Erase up to `limit` revisions, and the memory with its last. Returns how many."""
    tx, account_id, memory = actor.tx, actor.account.id, trashed.memory
    # First, so that a memory with half its history can be neither listed nor restored.
    SERIALS.delete(tx, (account_id, memory.id))
    revisions = list(islice(REVISIONS.scan(tx, (account_id, memory.id)), limit))
    for revision in revisions:
        REVISIONS.delete(tx, (account_id, memory.id, revision.version))
        if revision.version == 1:
            key = (account_id, revision.text.fingerprint)
            if FINGERPRINTS.get(tx, key) == memory.id:
                FINGERPRINTS.delete(tx, key)
    quotas.adjust(tx, account_id, memory_bytes=-sum(revision.text.size_bytes for revision in revisions))
    if not REVISIONS.last_number(tx, (account_id, memory.id)):
        TRASH.delete(tx, (account_id, memory.serial))
        quotas.adjust(tx, account_id, memories=-1, memory_bytes=-memory.latest.text.size_bytes)
        activity.record(actor, "memory.erased", memory.id)
    return len(revisions)


def _require_owner(actor: Actor) -> None:
    if not actor.is_owner:
        raise RyvnaError(Code.INSUFFICIENT_SCOPE, "Only the account's owner can do this.")
