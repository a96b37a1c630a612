"""Secrets that prove a connection. Only their digests are stored."""

from datetime import datetime, timedelta

import msgspec

from ryvna_storage import Record, Table, Transaction

from ..errors import Code, RyvnaError
from ..ids import digest, new_secret
from ..schema import SCHEMA
from .records import ACCOUNTS, CONNECTIONS, Account, Connection

KEY_TERM = timedelta(days=90)


class Credential(Record, frozen=True):
    account_id: str
    connection_id: str
    generation: int


CREDENTIALS: Table[tuple[str], Credential] = SCHEMA.table("credentials", Credential)


def issue_key(tx: Transaction, connection: Connection) -> str:
    """An API key, good for as long as the connection is. This is the only time that it is seen."""
    key = new_secret("ryvna_key_")
    CREDENTIALS.put(
        tx, (digest(key),), Credential(connection.account_id, connection.id, connection.generation)
    )
    return key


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
    if holder.account.suspended:
        raise RyvnaError(Code.ACCOUNT_SUSPENDED, "This account is suspended. Ask the server's administrator.")


def _invalid(why: str) -> RyvnaError:
    return RyvnaError(Code.INVALID_CREDENTIAL, f"{why} Connect again, or ask the owner for a new key.")
