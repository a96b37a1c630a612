from datetime import datetime
from typing import Literal

from ryvna_storage import Record, Table

from ..schema import SCHEMA

Way = Literal["email", "ntfy", "webhook"]
# "accepted" means that the provider took it, which is not to say that anything woke.
State = Literal["pending", "accepted", "failed", "expired", "cancelled"]


class Target(Record, frozen=True):
    way: Way
    # Empty for e-mail, which goes to the account's own verified address.
    url: str = ""
    # Whether the operator or an administrator chose the URL, which may then be private or plain HTTP.
    trusted: bool = False
    # Signing needs the secret itself, so unlike a credential it cannot be stored as a hash.
    secret: str = ""


class Budget(Record, frozen=True):
    # When each of a connection's notices was first due, from an hour ago onwards.
    slots: tuple[datetime, ...] = ()
    # For each mailbox, the notice that was last made to wait.
    waiting: dict[str, str] = {}  # noqa: RUF012


class Notice(Record, frozen=True):
    id: str
    account_id: str
    connection_id: str
    way: Way
    # It is about the messages of this mailbox after one number and through another. Or else a test or an approval.
    mailbox: str
    after: int
    through: int
    created_at: datetime
    due_at: datetime
    messages: int = 1
    attempts: int = 0
    state: State = "pending"
    # What became of it, for the owner.
    detail: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.account_id, self.connection_id, self.id


# By account and connection.
TARGETS: Table[tuple[str, str], Target] = SCHEMA.table("wake_targets", Target)
BUDGETS: Table[tuple[str, str], Budget] = SCHEMA.table("wake_budgets", Budget)
NOTICES: Table[tuple[str, str, str], Notice] = SCHEMA.table("notices", Notice)
# Copies of those that are pending: under the same keys, and by when they are due.
PENDING: Table[tuple[str, str, str], Notice] = SCHEMA.table("notices_pending", Notice)
DUE: Table[tuple[int, str], Notice] = SCHEMA.table("notices_due", Notice)
