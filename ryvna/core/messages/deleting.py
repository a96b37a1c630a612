"""The person can delete what their account sent. No assistant can."""

from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple

from ryvna_storage import Transaction

from .. import activity
from ..contacts import unread
from ..contacts.records import CONTACTS
from ..errors import not_found
from ..files import grants
from ..identity.records import CONNECTIONS, Actor
from ..wake import notices
from . import mailbox
from .mailbox import Message

# A few milliseconds of work.
STEP_MESSAGES = 100


def delete_message(owner: Actor, message_id: str) -> None:
    message = mailbox.find(owner.tx, message_id)
    if message is None or message.sender_account_id != owner.account.id:
        raise not_found("message", "Only messages that this account sent can be deleted.")
    if message.body is not None:
        withdraw(owner.tx, message)
        activity.record(owner, "message.deleted", message.id)


def withdraw(tx: Transaction, message: Message) -> None:
    mailbox.erase(tx, message)
    tx.announce(message.mailbox)
    if message.sender_handle:
        unread.note_deletion(tx, message)
        grants.end_with_message(tx, message)
    addressee = (message.mailbox,) if message.sender_handle else (message.sender_account_id, message.mailbox)
    notices.cancel_needless(tx, addressee)


class Pile(NamedTuple):
    """A direct mailbox or a conversation, and how far deleting has got in it."""

    id: str
    direct: bool
    after: int = 0


def piles(owner: Actor, direct: bool, to_contacts: bool) -> list[Pile]:
    mine = (owner.account.id,)
    mailboxes = [Pile(each.id, True) for each in CONNECTIONS.scan(owner.tx, mine) if direct]
    return mailboxes + [
        Pile(each.conversation_id, False) for each in CONTACTS.scan(owner.tx, mine) if to_contacts
    ]


def delete_some(owner: Actor, pile: Pile, before: datetime, recorded: bool) -> tuple[int, Pile | None]:
    """One step of deleting what the account sent before a moment: how many went, and what is left to look at.

    The whole job is one entry of activity, which `recorded` says has been made.
    """
    tx, after = owner.tx, (pile.after,)
    oldest_first = (
        mailbox.LOG.scan(tx, (pile.id,), after) if pile.direct else mailbox.thread(tx, pile.id, after)
    )
    old = list(takewhile(lambda each: each.created_at < before, islice(oldest_first, STEP_MESSAGES)))
    sent = [each for each in old if each.sender_account_id == owner.account.id and each.body is not None]
    for message in sent:
        withdraw(tx, message)
    if sent and not recorded:
        activity.record(owner, "message.deleted_many", owner.account.id)
    tx.announce(activity.topic(owner.account.id))
    if len(old) < STEP_MESSAGES:
        return len(sent), None
    return len(sent), pile._replace(after=old[-1].seq if pile.direct else old[-1].number)
