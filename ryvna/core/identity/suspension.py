"""A suspended account keeps everything, and none of its credentials works."""

from msgspec.structs import replace

from .. import activity
from ..errors import invalid
from ..wake import notices
from . import links
from .records import ACCOUNTS, Account, Actor


def suspend(owner: Actor) -> Account:
    require_another_administrator(owner)
    links.spend_all(owner.tx, owner.account.id)
    notices.cancel(owner.tx, (owner.account.id,), "The account was suspended.")
    return _set(owner, True, "account.suspended")


def reactivate(owner: Actor) -> Account:
    return _set(owner, False, "account.reactivated")


def is_last_administrator(owner: Actor) -> bool:
    active = [each.id for each in ACCOUNTS.scan(owner.tx) if each.admin and not each.suspended]
    return active == [owner.account.id]


def require_another_administrator(owner: Actor) -> None:
    if is_last_administrator(owner):
        raise invalid("This is the last administrator. Make another one first.")


def _set(owner: Actor, suspended: bool, action: str) -> Account:
    if owner.account.suspended != suspended:
        owner.account = replace(owner.account, suspended=suspended)
        ACCOUNTS.put(owner.tx, (owner.account.id,), owner.account)
        activity.record(owner, action, owner.account.id)
        owner.tx.announce(owner.account.id)
    return owner.account
