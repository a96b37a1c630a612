"""What an administrator does to the server's accounts. None of it reads what an account holds."""

from msgspec.structs import replace

from .. import activity
from ..errors import not_found
from ..ids import digest
from . import accounts, joining, links, suspension
from .links import Link
from .records import ACCOUNTS, Account, Actor, as_owner


def require(actor: Actor) -> None:
    if not (actor.account.admin and actor.is_owner):
        raise not_found("page", "Check the address.")


def everyone(admin: Actor) -> list[Account]:
    require(admin)
    return sorted(accounts.everyone(admin.tx), key=lambda account: account.handle)


def acting_on(admin: Actor, handle: str) -> Actor:
    """An actor for that account, whose activity entries name an administrator rather than its owner."""
    require(admin)
    account = accounts.find(admin.tx, handle)
    if account is None:
        raise not_found("account", "It may have been deleted.")
    actor = as_owner(admin.tx, admin.now, account)
    if account.id != admin.account.id:
        actor.connection = replace(actor.connection, id=activity.ADMINISTRATOR)
    return actor


def set_admin(actor: Actor, admin: bool) -> None:
    if actor.account.admin == admin:
        return
    if not admin:
        suspension.require_another_administrator(actor)
    actor.account = replace(actor.account, admin=admin)
    ACCOUNTS.put(actor.tx, (actor.account.id,), actor.account)
    activity.record(actor, "account.admin_granted" if admin else "account.admin_removed", actor.account.id)


def invitations(admin: Actor) -> list[Link]:
    """The open ones, newest first."""
    require(admin)
    found = links.outstanding(admin.tx, admin.now, "invitation")
    return sorted(found, key=lambda link: link.expires_at, reverse=True)


def invite(admin: Actor, email: str | None, key: str) -> str:
    """The link's path. A link cannot be shown again, so a repeat with the same key takes the first one's place."""
    request = digest(key) if key else None
    for earlier in invitations(admin):
        if request and earlier.request == request:
            links.spend(admin.tx, earlier)
    return joining.invite(admin.tx, admin.now, email, request=request)


def cancel_invitation(admin: Actor, secret_digest: str) -> None:
    for link in invitations(admin):
        if link.secret_digest == secret_digest:
            links.spend(admin.tx, link)
