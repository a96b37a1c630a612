"""A grant is a client's hold on a connection, kept alive by refreshing.

Every refresh gives a new refresh token, and the one that was used works for another hour. Real clients send
one token from several processes, so each of those gets a successor of its own, and they go on independently.
"""

import re
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from ryvna_storage import Record, Table, Transaction

from ..errors import RyvnaError
from ..expiry import Expiry
from ..identity import connections, credentials
from ..identity.credentials import CREDENTIALS, Credential
from ..identity.records import CONNECTIONS, Actor, Connection
from ..ids import digest, new_secret
from ..schema import SCHEMA
from . import clients
from .clients import Client

ACCESS_TERM = timedelta(hours=1)
IDLE_TERM = timedelta(days=180)
GRACE = timedelta(hours=1)
# A successor that a client threw away looks just like one that an idle process holds, so many are kept.
MOST_UNUSED = 500
MOST_IN_GRACE = 100

_REFRESH_TOKEN = re.compile(r"ryvna_refresh_(con_[0-9a-f]{20})_[0-9a-f]+")


class Grant(Record, frozen=True):
    credential: Credential
    client_id: str
    # The digests of its refresh tokens, oldest first, and when each stops working.
    unused: dict[str, datetime]
    in_grace: dict[str, datetime]


class Tokens(msgspec.Struct, frozen=True):
    """As the token endpoint sends them."""

    access_token: str
    refresh_token: str
    scope: str
    token_type: str = "Bearer"
    expires_in: int = int(ACCESS_TERM.total_seconds())


GRANTS: Table[tuple[str], Grant] = SCHEMA.table("oauth_grants", Grant)


def begin(tx: Transaction, now: datetime, connection: Connection, client: Client, public_url: str) -> Tokens:
    credential = replace(credentials.credential_for(connection), kind="oauth", public_url=public_url)
    _EXPIRY.schedule(tx, now + IDLE_TERM, connection.id)
    return _issue(tx, now, Grant(credential, client.id, {}, {}), client)


def of_refresh_token(tx: Transaction, now: datetime, secret: str, public_url: str) -> Grant | None:
    """The grant, if the token can be used now."""
    grant = _holding(tx, now, secret)
    if grant and grant.credential.public_url == public_url and works(tx, now, grant.credential):
        return grant
    return None


def of_token(tx: Transaction, now: datetime, secret: str) -> Grant | None:
    """The grant behind a token of either kind, unless the connection has had other credentials since."""
    access = CREDENTIALS.get(tx, (digest(secret),))
    grant = GRANTS.get(tx, (access.connection_id,)) if access else _holding(tx, now, secret)
    if grant is None or (access and replace(access, expires_at=None) != grant.credential):
        return None
    connection = CONNECTIONS.get(tx, (grant.credential.account_id, grant.credential.connection_id))
    return grant if connection and connection.generation == grant.credential.generation else None


def refresh(tx: Transaction, now: datetime, grant: Grant, secret: str, client: Client) -> Tokens:
    unused, in_grace = dict(grant.unused), dict(grant.in_grace)
    if unused.pop(digest(secret), None):
        in_grace[digest(secret)] = now + GRACE
    return _issue(tx, now, replace(grant, unused=unused, in_grace=in_grace), client)


def revoke(tx: Transaction, now: datetime, grant: Grant, secret: str) -> None:
    """An access token goes alone. A refresh token takes the whole grant with it."""
    if _REFRESH_TOKEN.fullmatch(secret):
        end(tx, now, grant.credential)
    else:
        credentials.withdraw(tx, digest(secret))


def end(tx: Transaction, now: datetime, credential: Credential) -> None:
    """The connection expires now. Only its owner revokes it, so it keeps its mail and can be reconnected."""
    holder = credentials.holder_of(tx, credential)
    ended = replace(holder.connection, expires_at=now, generation=holder.connection.generation + 1)
    connections.save(Actor(tx, now, holder.account, ended), ended, "connection.signed_out")
    GRANTS.delete(tx, (ended.id,))


def works(tx: Transaction, now: datetime, credential: Credential) -> bool:
    if CONNECTIONS.get(tx, (credential.account_id, credential.connection_id)) is None:
        return False
    try:
        credentials.admit(credentials.holder_of(tx, credential), now)
    except RyvnaError:
        return False
    return True


def _holding(tx: Transaction, now: datetime, secret: str) -> Grant | None:
    match = _REFRESH_TOKEN.fullmatch(secret)
    grant = GRANTS.get(tx, (match[1],)) if match else None
    until = (grant.unused | grant.in_grace).get(digest(secret)) if grant else None
    return grant if until and until > now else None


def _issue(tx: Transaction, now: datetime, grant: Grant, client: Client) -> Tokens:
    connection, until = credentials.holder_of(tx, grant.credential).connection, now + IDLE_TERM
    refresh_token = new_secret(f"ryvna_refresh_{connection.id}_")
    unused = _newest(grant.unused | {digest(refresh_token): until}, now, MOST_UNUSED)
    in_grace = _newest(grant.in_grace, now, MOST_IN_GRACE)
    GRANTS.put(tx, (connection.id,), replace(grant, unused=unused, in_grace=in_grace))
    CONNECTIONS.put(tx, (connection.account_id, connection.id), replace(connection, expires_at=until))
    # A client whose tokens ran out comes back with the id that it had.
    clients.keep(tx, client, until + IDLE_TERM)
    access_token = credentials.issue(tx, replace(grant.credential, expires_at=now + ACCESS_TERM))
    return Tokens(access_token, refresh_token, " ".join(connection.scopes))


def _newest(tokens: dict[str, datetime], now: datetime, most: int) -> dict[str, datetime]:
    return dict([(name, until) for name, until in tokens.items() if until > now][-most:])


def _forget_if_idle(tx: Transaction, now: datetime, connection_id: str) -> None:
    grant = GRANTS.get(tx, (connection_id,))
    if grant and (until := max(grant.unused.values())) > now:
        _EXPIRY.schedule(tx, until, connection_id)
    else:
        GRANTS.delete(tx, (connection_id,))


_EXPIRY = Expiry("oauth grant", _forget_if_idle)
