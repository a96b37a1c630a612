"""Whom an assistant may write to, and writing to them."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from ryvna_storage import Key

from .. import activity, limits
from ..calls.arguments import DEFAULT_LIMIT, Arguments, Cursor, Id, IdempotencyKey, Limit
from ..calls.call import Call
from ..calls.operation import operation
from ..calls.paging import Page, paginate
from ..calls.perform import require_scope
from ..errors import RyvnaError, not_found
from ..files import access, grants
from ..identity.records import ACCOUNTS
from ..ids import new_id
from ..messages import mailbox
from ..messages.inbox import Body
from ..messages.mailbox import Attachment, Message
from ..wake import notices
from . import relations, unread
from .records import CONTACTS

Handle = Annotated[str, Meta(min_length=1, description="A contact's handle")]


def no_such_contact() -> RyvnaError:
    return not_found("contact", "contacts_list shows the handles. Only the user can add one.")


class ContactsArguments(Arguments, frozen=True):
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | None = None


class ContactInfo(msgspec.Struct):
    handle: str
    display_name: str
    conversation_id: str
    unread: int


class Contacts(Page):
    contacts: list[ContactInfo]


@operation("GET /contacts", "contacts:read")
def contacts_list(call: Call, args: ContactsArguments) -> Contacts:
    """List the other people whom the user can write to, and how many of their messages the user has not read."""

    def rows(after: Key) -> Iterator[tuple[Key, ContactInfo]]:
        for side in CONTACTS.scan(call.tx, (call.account.id,), after):
            if side.state == "accepted":
                name = ACCOUNTS.require(call.tx, (side.other_id,)).display_name
                yield (
                    (side.other_id,),
                    ContactInfo(side.other_handle, name, side.conversation_id, side.unread),
                )

    return Contacts(*paginate(call, args, "contacts", rows))


class MessageArguments(Arguments, frozen=True):
    to: Handle
    body: Body
    attachment_version_ids: Annotated[list[Id], Meta(max_length=limits.ATTACHMENTS)] | None = None
    idempotency_key: IdempotencyKey | None = None


class MessageSent(msgspec.Struct):
    message_id: str
    conversation_id: str
    replayed: bool = False


@operation("POST /messages", "messages:write")
def message_send(call: Call, args: MessageArguments) -> MessageSent:
    """Write to another person, in the user's name and only when the user tells you to. An attachment shares
    that exact version of a file."""
    if args.attachment_version_ids:
        require_scope(call.connection, "files:share")
    side = relations.find(call, args.to)
    if side is None or side.state != "accepted":
        raise no_such_contact()
    versions = [access.own_version(call, each) for each in dict.fromkeys(args.attachment_version_ids or ())]
    message = Message(
        id=new_id("msg"),
        mailbox=side.other_id,
        seq=mailbox.head(call.tx, side.other_id) + 1,
        thread_id=side.conversation_id,
        number=mailbox.thread_length(call.tx, side.conversation_id) + 1,
        sender_account_id=call.account.id,
        sender_id=call.connection.id,
        created_at=call.now,
        body=args.body,
        sender_handle=call.account.handle,
        attachments=tuple(Attachment(v.file_id, v.id, v.number, v.name, v.size) for v in versions),
    )
    mailbox.deliver(call, message)
    unread.note_arrival(call.tx, message)
    grants.begin(call.tx, message)
    recipient = ACCOUNTS.require(call.tx, (side.other_id,))
    if not recipient.suspended:
        notices.queue(call.tx, call.now, recipient.id, recipient.owner_connection_id, message)
    activity.record(call, "message.sent", message.id)
    return MessageSent(message.id, side.conversation_id)
