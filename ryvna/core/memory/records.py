"""How memories are stored.

Each change takes the account's next serial number, and the memory is filed under that number. So the index
can name a memory in four bytes and reach it in one read, and a search that is being paged can leave out
whatever changed after its first page.
"""

from datetime import datetime

from ryvna_storage import Record, Table

from ..ids import digest
from ..schema import SCHEMA


class Text(Record, frozen=True):
    content: str
    title: str | None
    tags: tuple[str, ...]

    @property
    def size_bytes(self) -> int:
        return len("".join((self.content, self.title or "", *self.tags)).encode())

    @property
    def fingerprint(self) -> str:
        return digest("\0".join((self.title or "", *sorted(self.tags), self.content)))


class Revision(Record, frozen=True):
    memory_id: str
    version: int
    text: Text
    connection_id: str
    at: datetime


class Memory(Record, frozen=True):
    id: str
    serial: int
    created_at: datetime
    latest: Revision


class Trashed(Record, frozen=True):
    memory: Memory
    connection_id: str
    at: datetime


# Every key starts with the account's id.
MEMORIES: Table[tuple[str, int], Memory] = SCHEMA.table("memories", Memory)
TRASH: Table[tuple[str, int], Trashed] = SCHEMA.table("memory_trash", Trashed)
REVISIONS: Table[tuple[str, str, int], Revision] = SCHEMA.table("memory_revisions", Revision)
# From a memory's id to its serial, in `MEMORIES` or in `TRASH`.
SERIALS: Table[tuple[str, str], int] = SCHEMA.table("memory_serials", int)
LAST_SERIAL: Table[tuple[str], int] = SCHEMA.table("memory_last_serial", int)
# From the fingerprint of an imported memory's first text to its id.
FINGERPRINTS: Table[tuple[str, str], str] = SCHEMA.table("memory_fingerprints", str)
