"""A mailbox is a log of messages numbered from 1, and a position in it for each reader.

A connection's id names its direct mailbox, and an account's id names the mailbox for its contacts. Reading
is a range scan and acknowledging moves a position, so neither costs more with history or backlog. A deleted
message leaves the log, and its marker is kept apart where no inbox has to step over it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from ryvna_storage import Damaged, Key, Record, Table, Transaction

from .. import quotas
from ..identity.records import Actor
from ..schema import SCHEMA

Kind = Literal["request", "response"]
Place = tuple[str, int]


class Attachment(Record, frozen=True):
    file_id: str
    version_id: str
    number: int
    name: str
    size: int


class Message(Record, frozen=True, omit_defaults=True):
    id: str
    mailbox: str
    seq: int
    thread_id: str
    # Its place in the thread, from 1.
    number: int
    sender_account_id: str
    sender_id: str
    created_at: datetime
    # None once it is deleted.
    body: str | None
    # These are for direct messages,
    kind: Kind = "request"
    depth: int = 0
    reply_to: str | None = None
    replied: bool = False
    # and these for those between contacts.
    sender_handle: str = ""
    attachments: tuple[Attachment, ...] = ()


class Position(Record, frozen=True):
    reader: str
    # Everything up to here is acknowledged.
    seq: int = 0
    # How many messages beyond it are deleted.
    holes: int = 0


LOG: Table[Place, Message] = SCHEMA.table("mail", Message)
MARKERS: Table[Place, Message] = SCHEMA.table("mail_markers", Message)
HEADS: Table[tuple[str], int] = SCHEMA.table("mail_heads", int)
POSITIONS: Table[tuple[str, str], Position] = SCHEMA.table("mail_positions", Position)
PLACES: Table[tuple[str], Place] = SCHEMA.table("mail_places", Place)
THREADS: Table[tuple[str, int], Place] = SCHEMA.table("mail_threads", Place)


def head(tx: Transaction, mailbox: str) -> int:
    return HEADS.get(tx, (mailbox,)) or 0


def holds_any(tx: Transaction, mailbox: str, after: int, through: int) -> bool:
    """Whether a message in that range is still there."""
    following = LOG.first(tx, (mailbox,), (after,)) if after < through else None
    return following is not None and following.seq <= through


def deliver(sender: Actor, message: Message) -> None:
    """Append a message whose `seq` is one past its mailbox's head."""
    tx, place = sender.tx, (message.mailbox, message.seq)
    quotas.charge(tx, sender.account, messages=1, message_bytes=charged_bytes(message))
    LOG.put(tx, place, message)
    HEADS.put(tx, (message.mailbox,), message.seq)
    PLACES.put(tx, (message.id,), place)
    THREADS.put(tx, (message.thread_id, message.number), place)
    tx.announce(message.mailbox)


def find(tx: Transaction, message_id: str) -> Message | None:
    place = PLACES.get(tx, (message_id,))
    return _at(tx, place) if place else None


def last_before(tx: Transaction, mailbox: str, message_id: str) -> int:
    """The number of a direct mailbox's last message older than any given one. Ids sort by time."""
    numbers = range(1, head(tx, mailbox) + 1)
    return bisect_left(numbers, message_id, key=lambda seq: _at(tx, (mailbox, seq)).id)


def thread(tx: Transaction, thread_id: str, after: Key = (), reverse: bool = False) -> Iterator[Message]:
    for place in THREADS.scan(tx, (thread_id,), after, reverse):
        try:
            yield _at(tx, place)
        except Damaged as damaged:
            tx.pass_over(damaged)


def thread_length(tx: Transaction, thread_id: str) -> int:
    return THREADS.last_number(tx, (thread_id,))


def erase(tx: Transaction, message: Message) -> None:
    """Replace a message that is still there with a bodiless marker."""
    LOG.delete(tx, (message.mailbox, message.seq))
    MARKERS.put(tx, (message.mailbox, message.seq), replace(message, body=None, attachments=()))
    quotas.adjust(tx, message.sender_account_id, messages=-1, message_bytes=-charged_bytes(message))
    for at in list(POSITIONS.scan(tx, (message.mailbox,))):
        if at.seq < message.seq:
            place_reader(tx, message.mailbox, replace(at, holes=at.holes + 1))


def position(tx: Transaction, mailbox: str, reader: str) -> Position:
    return POSITIONS.require(tx, (mailbox, reader))


def position_at(tx: Transaction, mailbox: str, reader: str, seq: int) -> Position:
    return Position(reader, seq, sum(1 for _ in MARKERS.scan(tx, (mailbox,), (seq,))))


def place_reader(tx: Transaction, mailbox: str, at: Position) -> None:
    POSITIONS.put(tx, (mailbox, at.reader), at)


def pending(tx: Transaction, mailbox: str, reader: str) -> int:
    return beyond(tx, mailbox, position(tx, mailbox, reader))


def beyond(tx: Transaction, mailbox: str, at: Position) -> int:
    return head(tx, mailbox) - at.seq - at.holes


def advance(tx: Transaction, mailbox: str, at: Position, through: int) -> tuple[Position, int]:
    """Move a reader forward. Returns where it then is, and how many messages it passed."""
    if through <= at.seq:
        return at, 0
    markers = MARKERS.scan(tx, (mailbox,), (at.seq,)) if at.holes else ()
    holes = sum(1 for _ in takewhile(lambda marker: marker.seq <= through, markers))
    moved = Position(at.reader, through, at.holes - holes)
    place_reader(tx, mailbox, moved)
    return moved, through - at.seq - holes


def _at(tx: Transaction, place: Place) -> Message:
    return LOG.get(tx, place) or MARKERS.require(tx, place)


def charged_bytes(message: Message) -> int:
    return len((message.body or "").encode())
