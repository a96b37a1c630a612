"""Secrets that prove a connection. Only their digests are stored."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from ryvna_storage import Record, Table, Transaction

from ..errors import Code, RyvnaError
from ..expiry import Expiry
from ..ids import digest, new_secret
from ..schema import SCHEMA
from .records import ACCOUNTS, CONNECTIONS, Account, Connection

KEY_TERM = timedelta(days=90)


class Credential(Record, frozen=True):
    account_id: str
    connection_id: str
    generation: int
    # A "browser" credential is a person's sign-in. It acts as @owner, and works only as a cookie.
    kind: Literal["key", "oauth", "browser"] = "key"
    expires_at: datetime | None = None
    # The public URL that an OAuth token was made under. Empty if there was none.
    public_url: str = ""


CREDENTIALS: Table[tuple[str], Credential] = SCHEMA.table("credentials", Credential)


def credential_for(connection: Connection) -> Credential:
    return Credential(connection.account_id, connection.id, connection.generation)


def issue(tx: Transaction, credential: Credential) -> str:
    """The new secret. This is the only time that it is seen."""
    secret = new_secret(f"ryvna_{credential.kind}_")
    CREDENTIALS.put(tx, (digest(secret),), credential)
    if credential.expires_at:
        _EXPIRY.schedule(tx, credential.expires_at, digest(secret))
    return secret


def issue_key(tx: Transaction, connection: Connection) -> str:
    """An API key, good for as long as the connection is."""
    return issue(tx, credential_for(connection))


def withdraw(tx: Transaction, secret_digest: str) -> None:
    if credential := CREDENTIALS.get(tx, (secret_digest,)):
        CREDENTIALS.delete(tx, (secret_digest,))
        tx.announce(credential.connection_id)


_EXPIRY = Expiry("credential", lambda tx, now, secret_digest: withdraw(tx, secret_digest))


class Holder(msgspec.Struct, frozen=True):
    """Whose a credential is. Whether it still works is for `admit` to say."""

    credential: Credential
    connection: Connection
    account: Account


def look_up(tx: Transaction, secret_digest: str) -> Holder:
    credential = CREDENTIALS.get(tx, (secret_digest,))
    if credential is None:
        raise _invalid("This credential is not known here.")
    return holder_of(tx, credential)


def holder_of(tx: Transaction, credential: Credential) -> Holder:
    connection = CONNECTIONS.require(tx, (credential.account_id, credential.connection_id))
    return Holder(credential, connection, ACCOUNTS.require(tx, (credential.account_id,)))


def admit(holder: Holder, now: datetime) -> None:
    connection = holder.connection
    if connection.generation != holder.credential.generation:
        raise _invalid("This credential has been replaced by a newer one.")
    match connection.state(now):
        case "revoked":
            raise RyvnaError(
                Code.CONNECTION_REVOKED, "The owner revoked this connection. Ask them for a new one."
            )
        case "expired":
            raise _invalid("This credential has expired.")
    if holder.credential.expires_at and holder.credential.expires_at <= now:
        raise _invalid("This credential has expired.")
    if holder.account.suspended:
        raise RyvnaError(Code.ACCOUNT_SUSPENDED, "This account is suspended. Ask the server's administrator.")


def require_bearer(credential: Credential, public_url: str) -> None:
    """Refuse what may not be sent in an Authorization header to this server."""
    if credential.kind == "browser":
        raise _invalid("This credential is not known here.")
    if credential.kind == "oauth" and credential.public_url != public_url:
        raise _invalid("This token was made for another address of the server.")


def _invalid(why: str) -> RyvnaError:
    return RyvnaError(Code.INVALID_CREDENTIAL, f"{why} Connect again, or ask the owner for a new key.")
