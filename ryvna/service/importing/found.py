"""What the readers of each format give."""

from datetime import datetime

import msgspec


class Note(msgspec.Struct, frozen=True):
    """A memory as another tool had it. Its content may be over the limit."""

    # Its file, and its line where it has one, as in "memory.jsonl:12".
    where: str
    content: str
    title: str | None = None
    tags: tuple[str, ...] = ()
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Problem(msgspec.Struct, frozen=True):
    """A record or file that could not be read. The rest go on."""

    where: str
    why: str


class Skipped(msgspec.Struct, frozen=True):
    """Something that is rightly left out, such as a deleted memory or an empty page."""

    where: str


Found = Note | Problem | Skipped
