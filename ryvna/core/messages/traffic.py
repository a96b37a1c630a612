"""What the owner sees of one connection's direct mail."""

from heapq import merge
from itertools import chain, islice

import msgspec

from ..identity import connections
from ..identity.records import Actor
from . import mailbox
from .mailbox import Message

# Mail is stored by addressee, so what a connection sent is looked for among this many of the newest.
_LOOKED_THROUGH = 200


class Fate(msgspec.Struct, frozen=True):
    message: Message
    acknowledged: bool


def recent(owner: Actor, connection_id: str, count: int) -> list[Fate]:
    """The newest message of each of its latest exchanges, newest first."""
    tx = owner.tx
    others = (
        mailbox.LOG.scan(tx, (each.id,), reverse=True)
        for each in connections.of_account(tx, owner.account.id)
        if each.id != connection_id
    )
    newest = islice(merge(*others, key=lambda message: message.id, reverse=True), _LOOKED_THROUGH)
    sent = (message for message in newest if message.sender_id == connection_id)
    received = islice(mailbox.LOG.scan(tx, (connection_id,), reverse=True), 5 * count)
    latest: dict[str, Message] = {}
    for message in sorted(chain(sent, received), key=lambda message: message.id, reverse=True):
        latest.setdefault(message.thread_id, message)
    return [_fate(owner, message) for message in islice(latest.values(), count)]


def fate_of(owner: Actor, connection_id: str, message_id: str) -> Fate | None:
    """None unless the message went to that connection."""
    message = mailbox.find(owner.tx, message_id)
    return _fate(owner, message) if message and message.mailbox == connection_id else None


def _fate(owner: Actor, message: Message) -> Fate:
    return Fate(message, message.seq <= mailbox.position(owner.tx, message.mailbox, message.mailbox).seq)
