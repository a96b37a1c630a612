"""The human read marker: how far the person has read each conversation. ACKs have nothing to do with it."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from ryvna_storage import Transaction

from ..messages import mailbox
from ..messages.mailbox import Message
from ..wake import notices
from .records import CONTACTS, Contact, save


def note_arrival(tx: Transaction, message: Message) -> None:
    side = CONTACTS.require(tx, (message.mailbox, message.sender_account_id))
    save(
        tx,
        side,
        replace(side, unread=side.unread + 1, oldest_unread_seq=side.oldest_unread_seq or message.seq),
    )


def note_deletion(tx: Transaction, message: Message) -> None:
    # The recipient may have deleted their account.
    side = CONTACTS.get(tx, (message.mailbox, message.sender_account_id))
    if side and message.number > side.read_through:
        changed = replace(side, unread=side.unread - 1)
        if message.seq == side.oldest_unread_seq:
            changed = replace(changed, oldest_unread_seq=_next_unread(tx, changed, message.number))
        save(tx, side, changed)


def mark_read(tx: Transaction, side: Contact, through: int) -> Contact:
    if through <= side.read_through:
        return side
    # Count whichever is shorter: what is passed, or what is left.
    passed = through - side.read_through
    if passed < mailbox.thread_length(tx, side.conversation_id) - through:
        unread = side.unread - sum(1 for _ in incoming_after(tx, side, side.read_through, passed))
    else:
        unread = sum(1 for _ in incoming_after(tx, side, through))
    changed = replace(side, read_through=through, unread=unread)
    changed = replace(changed, oldest_unread_seq=_next_unread(tx, changed, through))
    save(tx, side, changed)
    notices.cancel_needless(tx, (side.account_id,))
    return changed


def _next_unread(tx: Transaction, side: Contact, after: int) -> int | None:
    return next(incoming_after(tx, side, after)).seq if side.unread else None


def incoming_after(tx: Transaction, side: Contact, after: int, among: int | None = None) -> Iterator[Message]:
    messages = islice(mailbox.thread(tx, side.conversation_id, (after,)), among)
    return (
        message for message in messages if message.mailbox == side.account_id and message.body is not None
    )
