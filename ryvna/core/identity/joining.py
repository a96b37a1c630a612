"""How people get accounts: the setup link, an invitation, or registration with an address they have proved."""

from datetime import datetime

from ryvna_storage import Transaction

from ..errors import Code, RyvnaError, invalid
from . import accounts, links
from .links import Link
from .records import ACCOUNTS, Actor, as_owner


def needs_setup(tx: Transaction) -> bool:
    return ACCOUNTS.first(tx) is None


def setup_link(tx: Transaction, now: datetime) -> str:
    if not needs_setup(tx):
        raise invalid(
            "This server is already set up. `ryvna account invite` lets another person in, "
            "and `ryvna account reset-password` lets you back in."
        )
    return links.issue(tx, now, "setup", admin=True)


def invite(
    tx: Transaction, now: datetime, email: str | None = None, admin: bool = False, request: str | None = None
) -> str:
    """The link's path. With an address, the account gets that one, and it counts as verified."""
    if email is not None:
        email = accounts.checked_email(email)
        if accounts.with_email(tx, email):
            raise RyvnaError(Code.NAME_EXISTS, "An account already has that e-mail address.")
    return links.issue(tx, now, "invitation", email=email, admin=admin, request=request)


def admission(tx: Transaction, now: datetime, secret: str, open_registration: bool = False) -> Link:
    link = links.find(tx, now, secret, "setup", "invitation", "registration")
    if link.purpose == "setup" and not needs_setup(tx):
        raise links.dead()
    if link.purpose == "registration" and not open_registration:
        raise links.dead()
    return link


def join(
    tx: Transaction,
    now: datetime,
    link: Link,
    handle: str,
    email: str,
    display_name: str | None,
    *,
    verified: bool = False,
) -> Actor:
    """Spend a link that `admission` gave in this same transaction, so that a race has one winner."""
    # Whoever holds the setup link is the operator, whose word for an address is good.
    verified = verified or link.email is not None or link.purpose == "setup"
    account = accounts.create(tx, now, handle, link.email or email, display_name, link.admin, verified)
    links.spend(tx, link)
    return as_owner(tx, now, account)
