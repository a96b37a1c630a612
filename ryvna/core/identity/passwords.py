"""What a password may be, and where its hash is kept. Hashing is slow, so it happens outside transactions."""

import unicodedata

from ryvna_storage import Table, Transaction

from .. import activity
from ..errors import invalid
from ..schema import SCHEMA
from . import links, sessions
from .records import Actor

SHORTEST = 10
LONGEST = 1024

PASSWORDS: Table[tuple[str], str] = SCHEMA.table("passwords", str)


def normalised(written: str) -> str:
    """The same password, whichever keyboard typed it and whichever editor saved it."""
    password = written.removeprefix("\ufeff").rstrip("\r\n")
    if len(password) > LONGEST:
        raise invalid(f"A password has at most {LONGEST} characters.")
    return unicodedata.normalize("NFKC", password)


def checked(written: str) -> str:
    password = normalised(written)
    if len(password) < SHORTEST:
        raise invalid(f"A password has at least {SHORTEST} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in password):
        raise invalid("A password is one line, with no control characters.")
    return password


def hash_of(tx: Transaction, account_id: str) -> str | None:
    return PASSWORDS.get(tx, (account_id,))


def store(owner: Actor, password_hash: str) -> None:
    PASSWORDS.put(owner.tx, (owner.account.id,), password_hash)


def change(owner: Actor, password_hash: str) -> None:
    """Whoever knew the old one is out: every browser is signed out, and the account's links die."""
    store(owner, password_hash)
    links.spend_all(owner.tx, owner.account.id)
    sessions.end_all(owner)
    activity.record(owner, "account.password_changed", owner.account.id)
