"""Direct messages as the person sees them: their own mailbox, and every exchange in the account.

Lists are newest first, and give each item with its place, for `paginate`.
"""

import heapq
from collections.abc import Iterator

import msgspec

from ryvna_storage import Key

from .. import activity
from ..calls.call import Call
from ..errors import not_found
from ..identity.records import CONNECTIONS
from ..wake import notices
from . import mailbox
from .direct_read import ThreadMessage, described, readable
from .directory import Party, party
from .mailbox import Message

PREVIEW_CHARACTERS = 200


class Addressed(msgspec.Struct):
    message: ThreadMessage
    recipient: Party
    number: int


def received(owner: Call, after: Key) -> Iterator[tuple[Key, Addressed]]:
    for message in mailbox.LOG.scan(owner.tx, (owner.connection.id,), after, reverse=True):
        yield (message.seq,), _addressed(owner, message)


def acknowledge_through(owner: Call, message_id: str) -> None:
    me, message = owner.connection.id, mailbox.find(owner.tx, message_id)
    if message is None or message.mailbox != me:
        raise not_found("message to you", "Reload the page.")
    mailbox.advance(owner.tx, me, mailbox.position(owner.tx, me, me), message.seq)
    notices.cancel_needless(owner.tx, (owner.account.id, me))
    owner.tx.announce(activity.topic(owner.account.id))


def exchange(owner: Call, message_id: str, after: Key) -> Iterator[tuple[Key, Addressed]]:
    for message in mailbox.thread(owner.tx, readable(owner, message_id).thread_id, after, reverse=True):
        yield (message.number,), _addressed(owner, message)


def exchanges(owner: Call, after: Key) -> Iterator[tuple[Key, Addressed | None]]:
    """The latest message of each exchange, cut short. It merges the mailboxes, so sending keeps no index for it.

    An earlier message gives None and so counts towards the page, which one long exchange cannot make costly.
    """
    tx = owner.tx

    def newest_first(box: str) -> Iterator[Message]:
        start = (mailbox.last_before(tx, box, str(after[0])) + 1,) if after else ()
        return mailbox.LOG.scan(tx, (box,), start, reverse=True)

    boxes = [newest_first(each.id) for each in CONNECTIONS.scan(tx, (owner.account.id,))]
    for message in heapq.merge(*boxes, key=lambda each: each.id, reverse=True):
        if any(later.body for later in mailbox.thread(tx, message.thread_id, (message.number,))):
            yield (message.id,), None
        else:
            yield (message.id,), _addressed(owner, preview(message))


def preview(message: Message) -> Message:
    return msgspec.structs.replace(message, body=message.body and message.body[:PREVIEW_CHARACTERS])


def _addressed(owner: Call, message: Message) -> Addressed:
    recipient = CONNECTIONS.require(owner.tx, (owner.account.id, message.mailbox))
    return Addressed(described(owner, message), party(recipient), message.number)
