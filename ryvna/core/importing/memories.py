"""Adding memories that have a past, many in a transaction."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from ..identity.records import Actor
from ..ids import new_id
from ..memory.records import (
    FINGERPRINTS,
    LAST_SERIAL,
    MEMORIES,
    REVISIONS,
    SERIALS,
    TRASH,
    Memory,
    Revision,
    Text,
    Trashed,
)
from ..search import index


class Incoming(msgspec.Struct, frozen=True):
    created_at: datetime
    # Oldest first.
    revisions: Sequence[tuple[Text, datetime]]
    # A memory from an export keeps its id, which need only be unique in its account.
    id: str | None = None
    trashed: bool = False

    @property
    def key(self) -> str:
        return self.id or self.revisions[0][0].fingerprint

    @property
    def usage(self) -> dict[str, int]:
        sizes = [text.size_bytes for text, _ in self.revisions]
        return {"memories": 1, "memory_bytes": sum(sizes) + sizes[-1]}

    def is_held(self, owner: Actor) -> bool:
        """Even if it was edited since or is in the trash. Only erasing it leaves no trace."""
        if self.id:
            return REVISIONS.first(owner.tx, (owner.account.id, self.id)) is not None
        return FINGERPRINTS.holds(owner.tx, (owner.account.id, self.key))


def add(owner: Actor, memories: Sequence[Incoming]) -> None:
    """The caller sees to the quota."""
    tx, account_id, live = owner.tx, owner.account.id, []
    last = LAST_SERIAL.get(tx, (account_id,)) or 0
    for serial, incoming in enumerate(memories, last + 1):
        memory_id = incoming.id or new_id("mem")
        for version, (text, at) in enumerate(incoming.revisions, 1):
            revision = Revision(memory_id, version, text, owner.connection.id, at)
            REVISIONS.put(tx, (account_id, memory_id, version), revision)
        FINGERPRINTS.put(tx, (account_id, incoming.revisions[0][0].fingerprint), memory_id)
        SERIALS.put(tx, (account_id, memory_id), serial)
        memory = Memory(memory_id, serial, incoming.created_at, revision)
        if incoming.trashed:
            TRASH.put(tx, (account_id, serial), Trashed(memory, owner.connection.id, owner.now))
        else:
            MEMORIES.put(tx, (account_id, serial), memory)
            live.append(memory)
    LAST_SERIAL.put(tx, (account_id,), last + len(memories))
    index.add(tx, account_id, live)
