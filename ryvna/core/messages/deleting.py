"""The person can delete what their account sent. No assistant can."""

from .. import activity
from ..contacts import unread
from ..errors import not_found
from ..files import grants
from ..identity.records import Actor
from . import mailbox


def delete_message(owner: Actor, message_id: str) -> None:
    message = mailbox.find(owner.tx, message_id)
    if message is None or message.sender_account_id != owner.account.id:
        raise not_found("message", "Only messages that this account sent can be deleted.")
    if message.body is None:
        return
    mailbox.erase(owner.tx, message)
    if message.sender_handle:
        unread.note_deletion(owner.tx, message)
        grants.end_with_message(owner.tx, message)
    activity.record(owner, "message.deleted", message.id)
