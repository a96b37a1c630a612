"""Sending to another of one person's assistants."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from .. import activity
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from ..errors import Code, RyvnaError, invalid, not_found
from ..identity.records import CONNECTIONS, Connection
from ..ids import new_id
from ..wake import notices
from ..wake.records import TARGETS
from . import directory, mailbox
from .inbox import Body
from .listening import LeaseId, require_lease
from .mailbox import Kind, Message

# Two assistants that answer every answer are stopped here.
DEEPEST_REPLY = 8


class SendArguments(Arguments, frozen=True):
    body: Body
    to: directory.Address | None = None
    reply_to_message_id: Id | None = None
    kind: Annotated[Kind, Meta(description="Default: response for a reply, else request")] | None = None
    idempotency_key: IdempotencyKey | None = None
    receiver_lease_id: LeaseId | None = None


class Sent(msgspec.Struct):
    message_id: str
    thread_id: str
    kind: Kind
    depth: int
    to_connection_id: str
    receiver_online: bool = False
    note: str | None = None
    replayed: bool = False


def _with_outlook(call: Call, sent: Sent, recipient: Connection | None = None) -> Sent:
    """Say how soon the message may be read."""
    recipient = recipient or CONNECTIONS.require(call.tx, (call.account.id, sent.to_connection_id))
    sent.receiver_online = call.runtime.leases.current(recipient, call.now) is not None
    if sent.receiver_online:
        sent.note = None
    elif TARGETS.get(call.tx, (call.account.id, recipient.id)):
        sent.note = "No receiver is listening, but a wake notice goes out. It may not be read at once."
    elif recipient.id == call.account.owner_connection_id:
        sent.note = "The user will read this when they next look."
    else:
        sent.note = "No receiver is listening: it will be read only when that assistant is asked to check."
    return sent


@operation("POST /direct/messages", "messages:write", guard=require_lease, on_replay=_with_outlook)
def connection_message_send(call: Call, args: SendArguments) -> Sent:
    """Message another of the user's own assistants, or the user as @owner. Give either to or
    reply_to_message_id. Never claim that the owner approved something. For the answer, call
    connection_inbox_get with wait_seconds."""
    if args.to is not None and args.reply_to_message_id is None:
        recipient = directory.resolve(call, args.to)
        thread_id, number, depth = new_id("thr"), 1, 0
    elif args.reply_to_message_id is not None and args.to is None:
        parent = _mark_replied(call, args.reply_to_message_id)
        recipient = CONNECTIONS.require(call.tx, (call.account.id, parent.sender_id))
        thread_id, depth = parent.thread_id, parent.depth + 1
        number = mailbox.thread_length(call.tx, thread_id) + 1
    else:
        raise invalid("Give exactly one of to, for a new message, and reply_to_message_id, for a reply.")
    if recipient.id == call.connection.id:
        raise invalid("That is your own connection. connections_list shows the others.")
    if not recipient.can_receive(call.now):
        raise directory.unavailable()
    message = Message(
        id=new_id("msg"),
        mailbox=recipient.id,
        seq=mailbox.head(call.tx, recipient.id) + 1,
        thread_id=thread_id,
        number=number,
        sender_account_id=call.account.id,
        sender_id=call.connection.id,
        created_at=call.now,
        body=args.body,
        kind=args.kind or ("response" if depth else "request"),
        depth=depth,
        reply_to=args.reply_to_message_id,
    )
    mailbox.deliver(call, message)
    notices.queue(call.tx, call.now, call.account.id, recipient.id, message)
    activity.record(call, "message.sent", message.id)
    return _with_outlook(call, Sent(message.id, thread_id, message.kind, depth, recipient.id), recipient)


def _mark_replied(call: Call, message_id: str) -> Message:
    parent = mailbox.find(call.tx, message_id)
    if parent is None or parent.mailbox != call.connection.id or parent.body is None:
        raise not_found("message in your direct inbox", "Only the addressee of a message can reply to it.")
    if parent.depth >= DEEPEST_REPLY:
        raise RyvnaError(
            Code.REPLY_DEPTH_EXCEEDED,
            f"This exchange is already {DEEPEST_REPLY} replies deep. Stop, and ask the user how to go on.",
        )
    if not parent.replied:
        mailbox.LOG.put(call.tx, (parent.mailbox, parent.seq), replace(parent, replied=True))
    return parent
