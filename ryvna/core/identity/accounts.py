import re
from datetime import datetime

from msgspec.structs import replace

from ryvna_storage import Table, Transaction

from .. import activity
from ..errors import Code, RyvnaError, invalid, not_found
from ..ids import digest, new_id
from ..limits import Limits
from ..quotas import USAGE, Usage
from ..schema import SCHEMA
from ..text import one_line
from . import connections, links
from .records import ACCOUNTS, Account, Actor

_HANDLE = re.compile(r"[a-z0-9][a-z0-9._-]{0,31}")
_EMAIL = re.compile(r"[^@\s<>,;\"]+@[^@\s<>,;\"]+")

HANDLES: Table[tuple[str], str] = SCHEMA.table("handles", str)
EMAILS: Table[tuple[str], str] = SCHEMA.table("emails", str)


def create(
    tx: Transaction,
    now: datetime,
    handle: str,
    email: str,
    display_name: str | None,
    admin: bool,
    verified: bool = False,
) -> Account:
    handle, email = handle.lower(), checked_email(email)
    if not _HANDLE.fullmatch(handle):
        raise invalid(
            "A handle has 1 to 32 letters, digits, dots, dashes or underscores, and starts plainly."
        )
    if HANDLES.get(tx, (handle,)):
        raise RyvnaError(Code.NAME_EXISTS, f"The handle {handle} is taken. Choose another.")
    name = _checked_name(display_name or handle)
    account = Account(new_id("acc"), handle, email, name, new_id("con"), now, admin, email_verified=verified)
    _claim_email(tx, email, account.id)
    ACCOUNTS.put(tx, (account.id,), account)
    HANDLES.put(tx, (handle,), account.id)
    USAGE.put(tx, (account.id,), Usage())
    activity.record(connections.create_owner(tx, now, account), "account.created", account.id)
    return account


def _checked_name(written: str) -> str:
    return one_line(written, "A display name", 100)


def set_display_name(owner: Actor, written: str) -> None:
    name = _checked_name(written)
    if name != owner.account.display_name:
        owner.account = replace(owner.account, display_name=name)
        ACCOUNTS.put(owner.tx, (owner.account.id,), owner.account)
        activity.record(owner, "account.renamed", owner.account.id)


def checked_email(written: str) -> str:
    email = one_line(written, "An e-mail address", 254)
    if not _EMAIL.fullmatch(email):
        raise invalid(f"{email!r} is not an e-mail address.")
    return email


def set_email(owner: Actor, written: str, *, verified: bool) -> Account:
    """The account's links die, so that the former address can no longer reset its password."""
    tx, email = owner.tx, checked_email(written)
    EMAILS.delete(tx, email_key(owner.account.email))
    _claim_email(tx, email, owner.account.id)
    owner.account = replace(owner.account, email=email, email_verified=verified)
    ACCOUNTS.put(tx, (owner.account.id,), owner.account)
    links.spend_all(tx, owner.account.id)
    activity.record(owner, "account.email_set", owner.account.id)
    return owner.account


def with_email(tx: Transaction, email: str) -> Account | None:
    account_id = EMAILS.get(tx, email_key(email))
    return ACCOUNTS.get(tx, (account_id,)) if account_id else None


def _claim_email(tx: Transaction, email: str, account_id: str) -> None:
    if EMAILS.get(tx, email_key(email)):
        raise RyvnaError(Code.NAME_EXISTS, "Another account has that e-mail address.")
    EMAILS.put(tx, email_key(email), account_id)


def email_key(email: str) -> tuple[str]:
    return (digest(email.strip().lower()),)


def set_limits(owner: Actor, changes: dict[str, int]) -> Account:
    """Lowering a limit below the usage deletes nothing: the account is then full."""
    for name, value in changes.items():
        if name not in Limits.__struct_fields__:
            raise invalid(f"Unknown limit {name!r}. The limits are {', '.join(Limits.__struct_fields__)}.")
        if not 0 <= value <= 2**53:
            raise invalid(f"The limit {name} must be a whole number from 0 to {2**53}.")
    account = replace(owner.account, changed_limits=(owner.account.changed_limits or {}) | changes)
    ACCOUNTS.put(owner.tx, (account.id,), account)
    activity.record(owner, "account.limits_set", account.id)
    return account


def id_for(tx: Transaction, handle: str) -> str | None:
    return (
        HANDLES.get(tx, (handle.lower(),)) if handle.isascii() and _HANDLE.fullmatch(handle.lower()) else None
    )


def find(tx: Transaction, handle: str) -> Account | None:
    account_id = id_for(tx, handle)
    account = ACCOUNTS.get(tx, (account_id,)) if account_id else None
    return account if account and not account.erasing else None


def everyone(tx: Transaction) -> list[Account]:
    return [account for account in ACCOUNTS.scan(tx) if not account.erasing]


def named(tx: Transaction, handle: str) -> Account:
    account = find(tx, handle)
    if account is None:
        raise not_found("account", "`ryvna account list` shows the handles.")
    return account
