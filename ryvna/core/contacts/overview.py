"""Contacts and conversations as the person sees them. Lists give each item with its place, for `paginate`."""

from collections.abc import Iterator

import msgspec

from ryvna_storage import Key

from ..errors import not_found
from ..files import grants
from ..identity import accounts
from ..identity.records import CONNECTIONS, Actor
from ..messages import mailbox
from ..messages.mailbox import Attachment, Message
from ..messages.overview import preview
from . import relations
from .records import CONTACTS, CONVERSATIONS, Contact

_STATES_IN_ORDER = ("received", "accepted", "sent", "blocked")


class Person(msgspec.Struct):
    """Made from the viewer's own record alone, which knows nothing of being blocked."""

    side: Contact
    name: str
    deleted: bool


class Conversation(msgspec.Struct):
    person: Person
    last: Message | None


class Said(msgspec.Struct):
    message: Message
    mine: bool
    # The assistant that wrote it in the person's name.
    through: str | None
    # Each with whether it is still shared.
    attachments: list[tuple[Attachment, bool]]


def accepted_handles(owner: Actor) -> list[str]:
    sides = CONTACTS.scan(owner.tx, (owner.account.id,))
    return sorted(side.other_handle for side in sides if side.state == "accepted")


def people(owner: Actor, after: Key) -> Iterator[tuple[Key, Person]]:
    """Requests first, and by name within each state."""
    listed = [each for each in _everyone(owner) if each.side.state != "none" and not each.deleted]
    listed.sort(key=lambda each: (_STATES_IN_ORDER.index(each.side.state), each.name.casefold()))
    return (((number,), each) for number, each in enumerate(listed) if (number,) > after)


def conversations(owner: Actor, after: Key) -> Iterator[tuple[Key, Conversation]]:
    """Newest first, and then the contacts with whom nothing has been said."""
    found: dict[Key, Conversation] = {}
    for person in _everyone(owner):
        last = next(mailbox.thread(owner.tx, person.side.conversation_id, reverse=True), None)
        if last or person.side.state == "accepted":
            # Ids sort by time, and "msg" after "cnv".
            found[(last.id if last else person.side.conversation_id,)] = Conversation(
                person, last and preview(last)
            )
    return ((place, found[place]) for place in sorted(found, reverse=True) if not after or place < after)


def unread_total(owner: Actor) -> int:
    return sum(side.unread for side in CONTACTS.scan(owner.tx, (owner.account.id,)))


def partner(owner: Actor, handle: str) -> Person:
    """Someone who is a contact, or once was."""
    side = relations.find(owner, handle)
    if side is None or not CONVERSATIONS.get(owner.tx, (owner.account.id, side.conversation_id)):
        raise not_found("conversation", "You can write to someone once you are contacts.")
    return _person(owner, side)


def history(owner: Actor, side: Contact, after: Key) -> Iterator[tuple[Key, Said]]:
    """Newest first."""
    tx = owner.tx
    for message in mailbox.thread(tx, side.conversation_id, after, reverse=True):
        sender = CONNECTIONS.get(tx, (owner.account.id, message.sender_id))
        through = sender.label if sender and sender.id != owner.connection.id else None
        files = [(a, grants.covers(tx, message.mailbox, a.file_id, a.number)) for a in message.attachments]
        yield (message.number,), Said(message, sender is not None, through, files)


def _everyone(owner: Actor) -> list[Person]:
    return [_person(owner, side) for side in CONTACTS.scan(owner.tx, (owner.account.id,))]


def _person(owner: Actor, side: Contact) -> Person:
    account = accounts.find(owner.tx, side.other_handle)
    return Person(side, account.display_name if account else side.other_handle, account is None)
