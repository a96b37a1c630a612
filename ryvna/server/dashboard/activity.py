"""Activity: which connection changed what and when, without content."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, takewhile

import quart

from ryvna_storage import Damaged, Key

from ...core.activity import ACTIVITY, ADMINISTRATOR, RETENTION, Entry
from ...core.contacts.records import CONVERSATIONS
from ...core.files.records import FILES
from ...core.identity.records import ACCOUNTS, CONNECTIONS, Actor
from ...core.memory import changes
from ...core.messages import mailbox
from ..pages import visitor
from ..pages.rendering import page
from . import pager
from .activity_wording import WORDING

PAGE_ROWS = 50

blueprint = quart.Blueprint("activity", __name__)


@dataclass(frozen=True)
class Mention:
    text: str
    # None for what has no page, or no longer has one.
    url: str | None = None


@dataclass(frozen=True)
class Row:
    id: str
    at: datetime
    icon: str
    sentence: list[str | Mention]


@blueprint.get("/activity")
async def index() -> quart.Response:
    def rows(owner: Actor, after: Key) -> Iterator[tuple[Key, Row]]:
        return (((row.id,), row) for row in _rows(owner, after))

    found, cursor = visitor.read(lambda owner: pager.take(owner, rows, PAGE_ROWS))
    return page("activity/index.html", rows=found, cursor=cursor, days=RETENTION.days)


def recent(owner: Actor, limit: int) -> list[Row]:
    """Newest first."""
    return list(islice(_rows(owner, ()), limit))


def _rows(owner: Actor, after: Key) -> Iterator[Row]:
    entries = ACTIVITY.scan(owner.tx, (owner.account.id,), after, reverse=True)
    return (_row(owner, entry) for entry in takewhile(lambda each: each.at + RETENTION > owner.now, entries))


def _row(owner: Actor, entry: Entry) -> Row:
    icon, mention = _KINDS[entry.action.partition(".")[0]]
    try:
        mentions = {"{who}": who(owner, entry.connection_id), "{it}": mention(owner, entry.subject_id)}
    except Damaged:
        mentions = {"{who}": Mention("Someone"), "{it}": Mention("something that is now damaged")}
    pieces = re.split("({who}|{it})", WORDING[entry.action])
    if entry.connection_id == ADMINISTRATOR:
        pieces.append(" by an administrator")
    return Row(entry.id, entry.at, icon, [mentions.get(piece, piece) for piece in pieces if piece])


def who(owner: Actor, connection_id: str) -> Mention:
    if connection_id == owner.connection.id:
        return Mention("You")
    if connection_id == ADMINISTRATOR:
        return Mention("An administrator")
    connection = CONNECTIONS.require(owner.tx, (owner.account.id, connection_id))
    return Mention(connection.label, f"/connections/{connection.id}")


def _memory(owner: Actor, memory_id: str) -> Mention:
    if changes.find(owner, memory_id):
        return Mention("a memory", f"/memory/{memory_id}")
    return Mention("a memory", "/memory/trash" if changes.serial_of(owner, memory_id) else None)


def _file(owner: Actor, file_id: str) -> Mention:
    file = FILES.get(owner.tx, (owner.account.id, file_id))
    if file is None:
        return Mention("a file")
    return Mention("a file", "/files/trash" if file.trashed_at else f"/files/{file.id}")


def _message(owner: Actor, message_id: str) -> Mention:
    message = mailbox.find(owner.tx, message_id)
    if message and not message.sender_handle:
        to = who(owner, message.mailbox)
        return Mention(f"a message to {to.text if to.url else 'you'}", f"/messages/thread/{message.id}")
    other = message and ACCOUNTS.get(owner.tx, (message.mailbox,))
    if not other:
        return Mention("a message")
    return Mention(f"a message to @{other.handle}", f"/messages/with/{other.handle}")


def _contact(owner: Actor, conversation_id: str) -> Mention:
    # Only those who have been contacts are filed under their conversation.
    other_id = CONVERSATIONS.get(owner.tx, (owner.account.id, conversation_id))
    other = ACCOUNTS.get(owner.tx, (other_id,)) if other_id else None
    return Mention(f"@{other.handle}" if other else "someone", "/contacts")


def _tool(owner: Actor, subject: str) -> Mention:
    name, _, connection_id = subject.partition(" ")
    if not connection_id:
        return Mention(name)
    holder = who(owner, connection_id)
    return Mention(f"Access for {holder.text} to the server {name}", holder.url)


# By the first word of an action: its icon, and how to speak of its subject.
_KINDS: dict[str, tuple[str, Callable[[Actor, str], Mention]]] = {
    "account": ("settings", lambda owner, _: Mention("Your account", "/settings")),
    "connection": ("connections", who),
    "contact": ("contacts", _contact),
    "file": ("files", _file),
    "memory": ("memory", _memory),
    "message": ("messages", _message),
    "tool": ("connections", _tool),
    "upload": ("upload", lambda owner, _: Mention("a file")),
}
