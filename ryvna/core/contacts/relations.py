"""Becoming contacts, and ceasing to be. Only people do this; no connection's credential can."""

from msgspec.structs import replace

from .. import activity, quotas
from ..errors import Code, RyvnaError, invalid, not_found
from ..files import grants
from ..identity import accounts
from ..identity.records import ACCOUNTS, Actor
from ..ids import new_id
from .records import CONTACTS, CONVERSATIONS, Contact, State


def find(actor: Actor, handle: str) -> Contact | None:
    other_id = accounts.id_for(actor.tx, handle)
    return CONTACTS.get(actor.tx, (actor.account.id, other_id)) if other_id else None


def request(owner: Actor, handle: str) -> None:
    """Ask someone to be a contact. If they have asked too, that settles it."""
    mine, theirs = _both_sides(owner, handle)
    if mine.state == "received":
        accept(owner, handle)
    elif mine.state != "accepted":
        # To someone who is blocked it looks like any request that is not answered.
        _change(owner, mine, "sent", theirs, "received", "contact.requested")


def accept(owner: Actor, handle: str) -> None:
    mine, theirs = _both_sides(owner, handle)
    if mine.state not in ("received", "accepted"):
        raise not_found("request", "They may have withdrawn it.")
    _change(owner, mine, "accepted", theirs, "accepted", "contact.accepted")


def remove(owner: Actor, handle: str) -> None:
    """End a contact, decline or withdraw a request, or lift one's own block."""
    mine, theirs = _both_sides(owner, handle)
    _change(owner, mine, "none", theirs, "none", "contact.removed")


def undo(owner: Actor, handle: str, seen: str) -> None:
    """`remove`, if things stand as the person saw them: a late "withdraw" must not end a new contact."""
    if _both_sides(owner, handle)[0].state not in (seen, "none"):
        raise RyvnaError(Code.VERSION_CONFLICT, "That changed a moment ago, so nothing was done. Look again.")
    remove(owner, handle)


def block(owner: Actor, handle: str) -> None:
    mine, theirs = _both_sides(owner, handle)
    _change(owner, mine, "blocked", theirs, "sent" if theirs.state == "sent" else "none", "contact.blocked")


def introduce(one: Actor, other: Actor) -> None:
    """Both steps at once, for the operator. It does not override a block."""
    if any(side.state == "blocked" for side in _both_sides(one, other.account.handle)):
        raise invalid("One of them has blocked the other, and must lift that first.")
    request(one, other.account.handle)
    accept(other, one.account.handle)


def _both_sides(owner: Actor, handle: str) -> tuple[Contact, Contact]:
    tx, me = owner.tx, owner.account
    other = accounts.find(tx, handle)
    if other is None:
        raise not_found("person on this server", "Ask them for their handle.")
    if other.id == me.id:
        raise invalid("That is your own handle.")
    if mine := CONTACTS.get(tx, (me.id, other.id)):
        return mine, CONTACTS.require(tx, (other.id, me.id))
    conversation_id = new_id("cnv")
    return Contact(me.id, other.id, other.handle, conversation_id), Contact(
        other.id, me.id, me.handle, conversation_id
    )


def _change(
    owner: Actor, mine: Contact, my_state: State, theirs: Contact, their_state: State, action: str
) -> None:
    if mine.state == my_state:
        return
    tx = owner.tx
    for side, state in ((mine, my_state), (theirs, "blocked" if theirs.state == "blocked" else their_state)):
        if state == "accepted" != side.state:
            quotas.charge(tx, ACCOUNTS.require(tx, (side.account_id,)), contacts=1)
            CONVERSATIONS.put(tx, (side.account_id, side.conversation_id), side.other_id)
        elif side.state == "accepted" != state:
            quotas.adjust(tx, side.account_id, contacts=-1)
            grants.end_between(tx, side.other_id, side.account_id)
        CONTACTS.put(tx, (side.account_id, side.other_id), replace(side, state=state))
        # Even a wake-up with nothing to show would give a block away.
        if state != side.state:
            tx.announce(side.account_id)
    activity.record(owner, action, mine.conversation_id)
