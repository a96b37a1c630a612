"""What an owner does with connections. No connection's own credential reaches any of this."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from ryvna_storage import Table, Transaction

from .. import activity, quotas
from ..contacts.records import before_oldest_unread
from ..errors import Code, RyvnaError, invalid, not_found
from ..gateway import grants
from ..ids import new_id
from ..memo import Memo
from ..messages import mailbox
from ..schema import SCHEMA
from ..text import folded, one_line
from ..wake import notices
from . import scopes
from .records import ACCOUNTS, CONNECTIONS, Account, Actor, Connection, Means

OWNER = "owner"
LONGEST_TOPICS = 1000
KEY_WARNING = timedelta(days=14)
_ALIAS = re.compile(r"[a-z0-9][a-z0-9._-]{0,31}")

ALIASES: Table[tuple[str, str], str] = SCHEMA.table("aliases", str)
LAST_USED: Table[tuple[str], datetime] = SCHEMA.table("last_used", datetime)


def create_owner(tx: Transaction, now: datetime, account: Account) -> Actor:
    owner = Connection(account.owner_connection_id, account.id, "Owner", scopes.FULL_ACCESS, now, OWNER)
    CONNECTIONS.put(tx, (account.id, owner.id), owner)
    ALIASES.put(tx, (account.id, OWNER), owner.id)
    _open_mailboxes(tx, owner)
    return Actor(tx, now, account, owner)


def create(
    owner: Actor, label: str, granted: Iterable[str], expires_at: datetime | None, means: Means = "key"
) -> Connection:
    require_room(owner)
    connection = Connection(
        new_id("con"),
        owner.account.id,
        checked_label(label),
        scopes.checked(granted),
        owner.now,
        expires_at=expires_at,
        means=means,
    )
    _open_mailboxes(owner.tx, connection)
    return save(owner, connection, "connection.created")


def reconnect(
    owner: Actor,
    connection_id: str,
    granted: Iterable[str] | None,
    expires_at: datetime | None,
    means: Means = "key",
) -> Connection:
    """Make a connection ready for a new credential. It keeps its id, mail and settings; its old ones die."""
    connection = assistant(owner, connection_id)
    if connection.revoked_at:
        raise invalid("A revoked connection cannot be reconnected. Make a new one.")
    if connection.state(owner.now) == "expired":
        require_room(owner)
    renewed = replace(
        connection,
        scopes=connection.scopes if granted is None else scopes.checked(granted),
        expires_at=expires_at,
        means=means,
        generation=connection.generation + 1,
    )
    return save(owner, renewed, "connection.reconnected")


def extend_key(owner: Actor, connection_id: str, expires_at: datetime | None) -> Connection:
    connection = assistant(owner, connection_id)
    if connection.means != "key" or connection.state(owner.now) != "active":
        raise invalid("Only a key that still works can be extended. Make a new key instead.")
    if expires_at and (connection.expires_at is None or expires_at < connection.expires_at):
        raise invalid("This key already lasts longer than that.")
    return save(owner, replace(connection, expires_at=expires_at), "connection.extended")


def skip_mail(owner: Actor, connection_id: str, direct: int, from_contacts: int) -> None:
    """Acknowledge for it, as far in each inbox as the owner saw, so that later mail is not lost."""
    tx, reader = owner.tx, assistant(owner, connection_id).id
    for box, through in ((reader, direct), (owner.account.id, from_contacts)):
        mailbox.advance(tx, box, mailbox.position(tx, box, reader), min(through, mailbox.head(tx, box)))
    notices.cancel_needless(tx, (owner.account.id, reader))
    activity.record(owner, "connection.mail_skipped", reader)


def rename(owner: Actor, connection_id: str, label: str) -> Connection:
    return save(
        owner, replace(assistant(owner, connection_id), label=checked_label(label)), "connection.renamed"
    )


def set_alias(owner: Actor, connection_id: str, written: str) -> Connection:
    """An empty alias clears it."""
    connection = assistant(owner, connection_id)
    alias = written.strip().removeprefix("@").lower() or None
    if connection.alias:
        ALIASES.delete(owner.tx, (owner.account.id, connection.alias))
    if alias:
        if not _ALIAS.fullmatch(alias) or alias == OWNER:
            raise invalid(
                "An alias has 1 to 32 letters, digits, dots, dashes or underscores, and is not owner."
            )
        if holder := ALIASES.get(owner.tx, (owner.account.id, alias)):
            raise RyvnaError(Code.NAME_EXISTS, f"@{alias} belongs to {holder}. Clear it there first.")
        ALIASES.put(owner.tx, (owner.account.id, alias), connection.id)
    return save(owner, replace(connection, alias=alias), "connection.alias_set")


def set_response_policy(owner: Actor, connection_id: str, topics: str | None) -> Connection:
    """With topics the assistant may answer them unasked, read-only. With None it asks the owner first."""
    if topics is not None and not 0 < len(topics.strip()) <= LONGEST_TOPICS:
        raise invalid(f"Say in 1 to {LONGEST_TOPICS} characters what the assistant may answer.")
    changed = replace(assistant(owner, connection_id), topics=topics and topics.strip())
    return save(owner, changed, "connection.policy_set")


def revoke(owner: Actor, connection_id: str) -> Connection:
    connection = assistant(owner, connection_id)
    if connection.revoked_at:
        return connection
    owner.tx.tolerate_damage()  # Nothing that hangs on a connection may keep it from being revoked.
    grants.end_for_connection(owner.tx, connection)
    notices.stop(owner.tx, owner.account.id, connection.id, "The connection was revoked.")
    return save(owner, replace(connection, revoked_at=owner.now), "connection.revoked")


def archive(owner: Actor, connection_id: str) -> Connection:
    return save(owner, replace(revoke(owner, connection_id), archived=True), "connection.archived")


def unhide(owner: Actor, connection_id: str) -> Connection:
    return save(owner, replace(assistant(owner, connection_id), archived=False), "connection.unhidden")


def of_account(tx: Transaction, account_id: str) -> Iterator[Connection]:
    return CONNECTIONS.scan(tx, (account_id,))


def unrevoked_assistants(tx: Transaction, account: Account) -> list[Connection]:
    others = (each for each in of_account(tx, account.id) if each.id != account.owner_connection_id)
    return [each for each in others if not each.revoked_at]


def _ids_by_label(tx: Transaction, account_id: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in of_account(tx, account_id):
        found.setdefault(folded(each.label), []).append(each.id)
    return found


BY_LABEL = Memo("labels", _ids_by_label)


def count_active(actor: Actor) -> int:
    """With those that await pairing, and without @owner, which is outside the limit."""
    states = [each.state(actor.now) for each in of_account(actor.tx, actor.account.id)]
    return states.count("active") + states.count("pending") - 1


def expiring_keys(owner: Actor) -> list[Connection]:
    """Those whose key still works and runs out within 14 days, soonest first."""
    expiring = [
        each
        for each in of_account(owner.tx, owner.account.id)
        if each.means == "key"
        and each.state(owner.now) == "active"
        and each.expires_at
        and each.expires_at <= owner.now + KEY_WARNING
    ]
    return sorted(expiring, key=lambda each: each.expires_at or owner.now)


def note_last_uses(tx: Transaction, moments: dict[str, datetime]) -> None:
    """A connection may have been erased with its account since it was used."""
    for account in ACCOUNTS.scan(tx.tolerate_damage()):
        for connection in of_account(tx, account.id):
            if moment := moments.get(connection.id):
                LAST_USED.put(tx, (connection.id,), moment)


def account_of(tx: Transaction, connection_id: str) -> Account:
    for account in ACCOUNTS.scan(tx):
        if CONNECTIONS.get(tx, (account.id, connection_id)):
            return account
    raise _no_such_connection()


def assistant(owner: Actor, connection_id: str) -> Connection:
    connection = CONNECTIONS.get(owner.tx, (owner.account.id, connection_id))
    if connection is None:
        raise _no_such_connection()
    if connection.id == owner.account.owner_connection_id:
        raise invalid("@owner is built in, and cannot be changed or revoked.")
    return connection


def _open_mailboxes(tx: Transaction, connection: Connection) -> None:
    mailbox.place_reader(tx, connection.id, mailbox.Position(connection.id))
    mailbox.place_reader(
        tx, connection.account_id, before_oldest_unread(tx, connection.account_id, connection.id)
    )


def _no_such_connection() -> RyvnaError:
    return not_found("connection", "`ryvna connection list` shows the ids.")


def checked_label(written: str) -> str:
    label = one_line(written, "A label", 100)
    if folded(label) == OWNER or label.startswith("@"):
        raise invalid("A label cannot be owner or start with @.")
    return label


def require_room(owner: Actor) -> None:
    quotas.require_within(owner.account, "connections", count_active(owner) + 1)


def save(owner: Actor, connection: Connection, action: str) -> Connection:
    CONNECTIONS.put(owner.tx, (connection.account_id, connection.id), connection)
    BY_LABEL.outdate(owner.tx, connection.account_id)
    activity.record(owner, action, connection.id)
    owner.tx.announce(connection.id)
    return connection
