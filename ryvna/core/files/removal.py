"""Blobs that no record names any more. They stay counted until they are really gone from the disk."""

from ryvna_storage import Record, Table, Transaction

from .. import activity, quotas
from ..schema import SCHEMA

TOPIC = "doomed blobs"


class Doomed(Record, frozen=True):
    blob: str
    account_id: str
    # What its going takes off the account's usage.
    counted: dict[str, int]


DOOMED: Table[tuple[str], Doomed] = SCHEMA.table("doomed_blobs", Doomed)


def doom(tx: Transaction, blob: str, account_id: str, **counted: int) -> None:
    DOOMED.put(tx, (blob,), Doomed(blob, account_id, counted))
    tx.announce(TOPIC)


def note_removed(tx: Transaction, doomed: Doomed) -> None:
    # The server and a command may both have removed it, and its account may be gone.
    if DOOMED.delete(tx, (doomed.blob,)) and quotas.USAGE.get(tx, (doomed.account_id,)):
        quotas.adjust(tx, doomed.account_id, **{name: -amount for name, amount in doomed.counted.items()})
        tx.announce(activity.topic(doomed.account_id))
