"""Who is who: a person's account, an assistant's connection to it, and the pair of them acting."""

from datetime import datetime
from typing import Literal

import msgspec

from ryvna_storage import Record, Table, Transaction

from ..limits import DEFAULT_LIMITS, Limits
from ..schema import SCHEMA


class Account(Record, frozen=True):
    id: str
    handle: str
    email: str
    display_name: str
    owner_connection_id: str
    created_at: datetime
    admin: bool = False
    suspended: bool = False
    changed_limits: dict[str, int] | None = None
    email_verified: bool = False
    # Deleted, and suspended until the last of its records is gone.
    erasing: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(**self.changed_limits) if self.changed_limits else DEFAULT_LIMITS


class ResponsePolicy(msgspec.Struct, frozen=True):
    mode: Literal["ask", "answer_read_only"]
    instructions: str


ASK_FIRST = ResponsePolicy("ask", "Check with the owner before you answer or act on a request.")


Means = Literal["key", "oauth", "pairing"]


class Connection(Record, frozen=True):
    id: str
    account_id: str
    label: str
    scopes: tuple[str, ...]
    created_at: datetime
    alias: str | None = None
    # When its present credentials run out.
    expires_at: datetime | None = None
    # Credentials name the generation that they were made for, so raising it ends them all.
    generation: int = 0
    revoked_at: datetime | None = None
    archived: bool = False
    # What it may answer without asking the owner, if anything.
    topics: str | None = None
    # What it connects with. While it is "pairing", its secret has not been redeemed.
    means: Means = "key"

    @property
    def response_policy(self) -> ResponsePolicy:
        return ResponsePolicy("answer_read_only", self.topics) if self.topics else ASK_FIRST

    def state(self, now: datetime) -> Literal["active", "pending", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= now:
            return "expired"
        return "pending" if self.means == "pairing" else "active"

    def can_receive(self, now: datetime) -> bool:
        scopes = self.scopes
        return self.state(now) == "active" and "messages:read" in scopes and "messages:write" in scopes


ACCOUNTS: Table[tuple[str], Account] = SCHEMA.table("accounts", Account)
CONNECTIONS: Table[tuple[str, str], Connection] = SCHEMA.table("connections", Connection)


class Actor(msgspec.Struct):
    """A connection of an account, acting in one transaction at one moment."""

    tx: Transaction
    now: datetime
    account: Account
    connection: Connection

    @property
    def is_owner(self) -> bool:
        return self.connection.id == self.account.owner_connection_id


def as_owner(tx: Transaction, now: datetime, account: Account) -> Actor:
    """The person themself, who acts as the built-in connection `@owner`."""
    return Actor(tx, now, account, CONNECTIONS.require(tx, (account.id, account.owner_connection_id)))
