"""Which connection changed what, and when. Entries hold ids, never content."""

from datetime import datetime, timedelta
from itertools import islice

import msgspec

from ryvna_storage import Record, Table, Transaction

from .identity.records import ACCOUNTS, Actor
from .ids import new_id
from .schema import SCHEMA

RETENTION = timedelta(days=90)
# In place of a connection's id, for what an administrator did to someone else's account.
ADMINISTRATOR = "administrator"


class Entry(Record, frozen=True):
    id: str
    at: datetime
    connection_id: str
    action: str
    subject_id: str


class Day(msgspec.Struct, array_like=True):
    # The UTC date, as `date.toordinal` gives it.
    ordinal: int
    messages: int = 0
    saves: int = 0


COUNTED = ("message.sent", "memory.saved", "memory.updated", "file.saved")

DAYS: Table[tuple[str, int], Day] = SCHEMA.table("activity_days", Day)
ACTIVITY: Table[tuple[str, str], Entry] = SCHEMA.table("activity", Entry)


def record(actor: Actor, action: str, subject_id: str) -> None:
    entry = Entry(new_id("act"), actor.now, actor.connection.id, action, subject_id)
    ACTIVITY.put(actor.tx, (actor.account.id, entry.id), entry)
    actor.tx.announce(topic(actor.account.id))
    if action in COUNTED:
        day = actor.now.toordinal()
        counts = DAYS.get(actor.tx, (actor.account.id, day)) or Day(day)
        counts.messages += action == "message.sent"
        counts.saves += action != "message.sent"
        DAYS.put(actor.tx, (actor.account.id, day), counts)


def topic(account_id: str) -> str:
    """Announced whenever what an account's pages show may have changed."""
    return f"changes {account_id}"


def topics_of_administrators(tx: Transaction) -> list[str]:
    return [topic(account.id) for account in ACCOUNTS.scan(tx) if account.admin]


def recent_days(actor: Actor, count: int) -> list[Day]:
    """Oldest first, up to today."""
    today = actor.now.toordinal()
    return [
        DAYS.get(actor.tx, (actor.account.id, day)) or Day(day) for day in range(today - count + 1, today + 1)
    ]


def next_due(tx: Transaction) -> datetime | None:
    oldest = (ACTIVITY.first(tx, (account.id,)) for account in ACCOUNTS.scan(tx))
    return min((entry.at + RETENTION for entry in oldest if entry), default=None)


def sweep(tx: Transaction, now: datetime, limit: int) -> None:
    for account in ACCOUNTS.scan(tx):
        for entry in list(islice(ACTIVITY.scan(tx, (account.id,)), limit)):
            if entry.at + RETENTION > now:
                break
            ACTIVITY.delete(tx, (account.id, entry.id))
            DAYS.delete(tx, (account.id, entry.at.toordinal()))
