"""The person can delete what their account sent. No assistant can."""

from ryvna_storage import Transaction

from .. import activity
from ..contacts import unread
from ..errors import not_found
from ..files import grants
from ..identity.records import Actor
from . import mailbox
from .mailbox import Message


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
