"""Every change to a live memory, with its revision, quota, index and activity entry."""

from collections.abc import Iterable

from .. import activity, quotas
from ..errors import Code, RyvnaError, invalid, not_found
from ..identity.records import Actor
from ..ids import new_id
from ..search import index
from ..search.analysis import fold_case
from .records import LAST_SERIAL, MEMORIES, REVISIONS, SERIALS, TRASH, Memory, Revision, Text, Trashed


def text_of(content: str, title: str | None, tags: Iterable[str]) -> Text:
    """The content exactly as given, with no blank title and no blank or repeated tag."""
    if not content.strip():
        raise invalid("The content is blank. Give the text to remember.")
    distinct: dict[str, str] = {}
    for tag in filter(None, map(str.strip, tags)):
        distinct.setdefault(fold_case(tag), tag)
    return Text(content, title if title and title.strip() else None, tuple(distinct.values()))


def serial_of(actor: Actor, memory_id: str) -> int | None:
    return SERIALS.get(actor.tx, (actor.account.id, memory_id))


def find(actor: Actor, memory_id: str) -> Memory | None:
    serial = serial_of(actor, memory_id)
    return None if serial is None else MEMORIES.get(actor.tx, (actor.account.id, serial))


def require(actor: Actor, memory_id: str, expected_version: int | None = None) -> Memory:
    memory = find(actor, memory_id)
    if memory is None:
        raise not_found("memory", "Find its memory_id with memory_search.")
    version = memory.latest.version
    if expected_version not in (None, version):
        raise RyvnaError(
            Code.VERSION_CONFLICT,
            f"The memory is at version {version}. Read it with memory_get, then try again with that version.",
            {"current_version": version},
        )
    return memory


def require_revision(actor: Actor, memory: Memory, version: int) -> Revision:
    if not 1 <= version <= memory.latest.version:
        raise not_found("revision", "List them with memory_history.")
    return REVISIONS.require(actor.tx, (actor.account.id, memory.id, version))


def create(actor: Actor, text: Text) -> Memory:
    # The text is stored twice: in the memory, and in its first revision.
    quotas.charge(actor.tx, actor.account, memories=1, memory_bytes=2 * text.size_bytes)
    memory_id = new_id("mem")
    memory = Memory(
        memory_id, renumber(actor, memory_id), actor.now, _add_revision(actor, memory_id, 1, text)
    )
    publish(actor, memory, "memory.saved")
    return memory


def revise(actor: Actor, old: Memory, text: Text, action: str = "memory.updated") -> Memory:
    quotas.charge(actor.tx, actor.account, memory_bytes=2 * text.size_bytes - old.latest.text.size_bytes)
    _withdraw(actor, old)
    revision = _add_revision(actor, old.id, old.latest.version + 1, text)
    memory = Memory(old.id, renumber(actor, old.id), old.created_at, revision)
    publish(actor, memory, action)
    return memory


def move_to_trash(actor: Actor, old: Memory) -> None:
    _withdraw(actor, old)
    memory = Memory(old.id, renumber(actor, old.id), old.created_at, old.latest)
    TRASH.put(actor.tx, (actor.account.id, memory.serial), Trashed(memory, actor.connection.id, actor.now))
    activity.record(actor, "memory.deleted", memory.id)


def renumber(actor: Actor, memory_id: str) -> int:
    """Give the memory the account's next serial."""
    serial = (LAST_SERIAL.get(actor.tx, (actor.account.id,)) or 0) + 1
    LAST_SERIAL.put(actor.tx, (actor.account.id,), serial)
    SERIALS.put(actor.tx, (actor.account.id, memory_id), serial)
    return serial


def publish(actor: Actor, memory: Memory, action: str) -> None:
    MEMORIES.put(actor.tx, (actor.account.id, memory.serial), memory)
    index.add(actor.tx, actor.account.id, [memory])
    activity.record(actor, action, memory.id)


def _withdraw(actor: Actor, memory: Memory) -> None:
    MEMORIES.delete(actor.tx, (actor.account.id, memory.serial))
    index.remove(actor.tx, actor.account.id, [memory])


def _add_revision(actor: Actor, memory_id: str, version: int, text: Text) -> Revision:
    revision = Revision(memory_id, version, text, actor.connection.id, actor.now)
    REVISIONS.put(actor.tx, (actor.account.id, memory_id, version), revision)
    return revision
