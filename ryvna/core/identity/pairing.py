"""Pairing hands a program its key by a secret that is worthless once used, so it may be pasted anywhere."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from ryvna_storage import Table, Transaction

from ..errors import Code, RyvnaError
from ..expiry import Expiry
from ..ids import digest, new_secret
from ..schema import SCHEMA
from . import connections, credentials
from .credentials import Credential, Holder
from .records import Actor, Connection

LIFETIME = timedelta(minutes=10)

PAIRINGS: Table[tuple[str], Credential] = SCHEMA.table("pairings", Credential)
_EXPIRY = Expiry.of_records("pairing", PAIRINGS)


def begin(owner: Actor, label: str, granted: Iterable[str]) -> tuple[Connection, str]:
    """A pending connection, and its secret."""
    connection = connections.create(owner, label, granted, owner.now + LIFETIME, "pairing")
    return connection, _issue(owner, connection)


def begin_again(owner: Actor, connection_id: str) -> tuple[Connection, str]:
    """Reconnect by pairing."""
    connection = connections.reconnect(owner, connection_id, None, owner.now + LIFETIME, "pairing")
    return connection, _issue(owner, connection)


def _issue(owner: Actor, connection: Connection) -> str:
    secret = new_secret("RYVNA_PAIR_")
    PAIRINGS.put(owner.tx, (digest(secret),), credentials.credential_for(connection))
    _EXPIRY.schedule(owner.tx, owner.now + LIFETIME, digest(secret))
    return secret


def check(tx: Transaction, now: datetime, secret: str) -> Holder:
    pairing = PAIRINGS.get(tx, (digest(secret),))
    holder = credentials.holder_of(tx, pairing) if pairing else None
    if holder is None or holder.connection.state(now) != "pending":
        raise RyvnaError(
            Code.INVALID_CREDENTIAL,
            "This pairing secret is unknown, used or over ten minutes old. Make a new one.",
        )
    credentials.admit(holder, now)
    return holder


def redeem(tx: Transaction, now: datetime, secret: str) -> tuple[Connection, str]:
    """The connection, now active, and its API key."""
    holder = check(tx, now, secret)
    PAIRINGS.delete(tx, (digest(secret),))
    connection = replace(holder.connection, means="key", expires_at=now + credentials.KEY_TERM)
    connections.save(Actor(tx, now, holder.account, connection), connection, "connection.paired")
    return connection, credentials.issue_key(tx, connection)
