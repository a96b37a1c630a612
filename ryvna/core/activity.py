"""Which connection changed what, and when. Entries hold ids, never content."""

from datetime import datetime, timedelta
from itertools import islice

from ryvna_storage import Record, Table, Transaction

from .identity.records import ACCOUNTS, Actor
from .ids import new_id
from .schema import SCHEMA

RETENTION = timedelta(days=90)


class Entry(Record, frozen=True):
    id: str
    at: datetime
    connection_id: str
    action: str
    subject_id: str


ACTIVITY: Table[tuple[str, str], Entry] = SCHEMA.table("activity", Entry)


def record(actor: Actor, action: str, subject_id: str) -> None:
    entry = Entry(new_id("act"), actor.now, actor.connection.id, action, subject_id)
    ACTIVITY.put(actor.tx, (actor.account.id, entry.id), entry)


def next_due(tx: Transaction) -> datetime | None:
    oldest = (ACTIVITY.first(tx, (account.id,)) for account in ACCOUNTS.scan(tx))
    return min((entry.at + RETENTION for entry in oldest if entry), default=None)


def sweep(tx: Transaction, now: datetime, limit: int) -> None:
    for account in ACCOUNTS.scan(tx):
        for entry in list(islice(ACTIVITY.scan(tx, (account.id,)), limit)):
            if entry.at + RETENTION > now:
                break
            ACTIVITY.delete(tx, (account.id, entry.id))
