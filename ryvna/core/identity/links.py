"""Single-use links. Looking at one does not spend it, since mail scanners fetch whatever they are sent."""

from datetime import datetime, timedelta
from typing import Literal

from ryvna_storage import Record, Table, Transaction

from ..errors import Code, RyvnaError
from ..expiry import Expiry
from ..ids import digest, new_secret
from ..schema import SCHEMA

Purpose = Literal["setup", "invitation", "registration", "reset", "verification"]

LIFETIMES: dict[Purpose, timedelta] = {
    "setup": timedelta(days=1),
    "invitation": timedelta(days=7),
    "registration": timedelta(hours=4),
    "reset": timedelta(hours=4),
    "verification": timedelta(hours=4),
}
_PAGES: dict[Purpose, str] = {
    "setup": "setup",
    "invitation": "join",
    "registration": "join",
    "reset": "reset",
    "verification": "verify",
}


class Link(Record, frozen=True):
    secret_digest: str
    purpose: Purpose
    expires_at: datetime
    # The account that it changes, if there is one yet.
    account_id: str | None = None
    # The address that it vouches for.
    email: str | None = None
    admin: bool = False
    # What tells a repeat of the request that made it.
    request: str | None = None


LINKS: Table[tuple[str], Link] = SCHEMA.table("links", Link)
_EXPIRY = Expiry.of_records("link", LINKS)


def issue(
    tx: Transaction,
    now: datetime,
    purpose: Purpose,
    *,
    account_id: str | None = None,
    email: str | None = None,
    admin: bool = False,
    request: str | None = None,
) -> str:
    """The path of a new link. This is the only time that its secret is seen."""
    secret = new_secret("")
    link = Link(digest(secret), purpose, now + LIFETIMES[purpose], account_id, email, admin, request)
    LINKS.put(tx, (link.secret_digest,), link)
    _EXPIRY.schedule(tx, link.expires_at, link.secret_digest)
    return f"/{_PAGES[purpose]}/{secret}"


def find(tx: Transaction, now: datetime, secret: str, *purposes: Purpose) -> Link:
    link = LINKS.get(tx, (digest(secret),))
    if link is None or link.purpose not in purposes or link.expires_at <= now:
        raise dead()
    return link


def dead() -> RyvnaError:
    return RyvnaError(Code.NOT_FOUND, "This link is used, expired or incomplete. Ask for a new one.")


def outstanding(tx: Transaction, now: datetime, purpose: Purpose) -> list[Link]:
    return [link for link in LINKS.scan(tx) if link.purpose == purpose and link.expires_at > now]


def spend(tx: Transaction, link: Link) -> None:
    LINKS.delete(tx, (link.secret_digest,))


def spend_all(tx: Transaction, account_id: str) -> None:
    for link in [link for link in LINKS.scan(tx) if link.account_id == account_id]:
        spend(tx, link)
