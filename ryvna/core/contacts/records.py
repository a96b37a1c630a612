"""Each of two people has their own record of the other. It outlives the contact, as the history does."""

from typing import Literal

from ryvna_storage import Record, Table, Transaction

from ..messages import mailbox
from ..schema import SCHEMA

State = Literal["none", "sent", "received", "accepted", "blocked"]


class Contact(Record, frozen=True):
    account_id: str
    other_id: str
    other_handle: str
    conversation_id: str
    # "sent" and "received" are requests. "blocked" is known only to the one who blocks.
    state: State = "none"
    # The human read marker, as a number in the conversation, and what has come in beyond it.
    read_through: int = 0
    unread: int = 0
    oldest_unread_seq: int | None = None


CONTACTS: Table[tuple[str, str], Contact] = SCHEMA.table("contacts", Contact)
# From an account and a conversation to the other account.
CONVERSATIONS: Table[tuple[str, str], str] = SCHEMA.table("conversations", str)
# Every `oldest_unread_seq` of an account, in order.
OLDEST_UNREAD: Table[tuple[str, int], int] = SCHEMA.table("oldest_unread", int)


def save(tx: Transaction, old: Contact, new: Contact) -> None:
    CONTACTS.put(tx, (new.account_id, new.other_id), new)
    if old.oldest_unread_seq != new.oldest_unread_seq:
        if old.oldest_unread_seq:
            OLDEST_UNREAD.delete(tx, (old.account_id, old.oldest_unread_seq))
        if new.oldest_unread_seq:
            OLDEST_UNREAD.put(tx, (new.account_id, new.oldest_unread_seq), new.oldest_unread_seq)


def before_oldest_unread(tx: Transaction, account_id: str, reader: str) -> mailbox.Position:
    """Where a new reader of the account's contact inbox starts."""
    oldest = OLDEST_UNREAD.first(tx, (account_id,))
    return mailbox.position_at(tx, account_id, reader, oldest - 1 if oldest else mailbox.head(tx, account_id))
