"""Links that go by mail: to register, to reset a password, and to prove an address.

Strangers can ask for the first two, so only a few may be outstanding. A new request never cancels an older
link, or a stranger could keep the owner from ever using one.
"""

from datetime import datetime
from typing import NamedTuple

from ryvna_storage import Transaction

from ..errors import Code, RyvnaError
from . import accounts, joining, links
from .links import Link, Purpose
from .records import ACCOUNTS, Account, Actor, as_owner

PER_ADDRESS = 2
VERIFICATIONS_PER_ACCOUNT = 5
REGISTRATIONS = 50


class Letter(NamedTuple):
    to: str
    purpose: Purpose
    path: str
    handle: str | None = None


def ask_to_reset(tx: Transaction, now: datetime, email: str) -> Letter | None:
    account = accounts.with_email(tx, email)
    if account is None or not account.email_verified or account.suspended:
        return None
    if _enough(links.outstanding(tx, now, "reset"), account.email):
        return None
    path = links.issue(tx, now, "reset", account_id=account.id, email=account.email)
    return Letter(account.email, "reset", path, account.handle)


def ask_to_register(tx: Transaction, now: datetime, email: str) -> Letter | None:
    """A person who has an account already is sent the way back into it."""
    if accounts.with_email(tx, email):
        return ask_to_reset(tx, now, email)
    outstanding = links.outstanding(tx, now, "registration")
    if joining.needs_setup(tx) or len(outstanding) >= REGISTRATIONS or _enough(outstanding, email):
        return None
    return Letter(email, "registration", links.issue(tx, now, "registration", email=email))


def ask_to_verify(owner: Actor, email: str) -> Letter:
    """Whether another account has the address is told only to whoever reads its mail, by `verify`."""
    tx, account, email = owner.tx, owner.account, accounts.checked_email(email)
    mine = [
        link for link in links.outstanding(tx, owner.now, "verification") if link.account_id == account.id
    ]
    if len(mine) >= VERIFICATIONS_PER_ACCOUNT or _enough(mine, email):
        raise RyvnaError(
            Code.RATE_LIMITED, "Several links have been sent. Use one of them, or ask again in a few hours."
        )
    path = links.issue(tx, owner.now, "verification", account_id=account.id, email=email)
    return Letter(email, "verification", path, account.handle)


def follow(tx: Transaction, now: datetime, secret: str, purpose: Purpose) -> tuple[Actor, Link]:
    """Whose reset or verification link this is."""
    link = links.find(tx, now, secret, purpose)
    account = ACCOUNTS.get(tx, (link.account_id or "",))
    if account is None:
        raise links.dead()
    return as_owner(tx, now, account), link


def verify(tx: Transaction, now: datetime, secret: str) -> Account:
    owner, link = follow(tx, now, secret, "verification")
    assert link.email
    return accounts.set_email(owner, link.email, verified=True)


def _enough(outstanding: list[Link], email: str) -> bool:
    return sum((link.email or "").lower() == email.lower() for link in outstanding) >= PER_ADDRESS
