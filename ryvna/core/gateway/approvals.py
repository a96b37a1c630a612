"""A request for the owner's agreement, bound to connection, tool and arguments, and their answer to it."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from ryvna_storage import Transaction, disk

from .. import activity
from ..errors import invalid, not_found
from ..expiry import Expiry
from ..identity.records import ACCOUNTS, Actor
from ..ids import digest, new_id
from ..wake import notices
from .records import APPROVALS, PERMISSIONS, Approval, Permission, Request

Decision = Literal["once", "always", "deny"]

# For the owner to answer, and then for the answer to hold.
LIFETIME = timedelta(hours=1)
MOST_PENDING = 20


def find(caller: Actor, request: Request) -> Approval | None:
    key = (caller.account.id, caller.connection.id, request.server, _fingerprint(request))
    approval = APPROVALS.get(caller.tx, key)
    return approval if approval and approval.expires_at > caller.now else None


def has_room(caller: Actor) -> bool:
    mine = APPROVALS.scan(caller.tx, (caller.account.id, caller.connection.id))
    return sum(each.state == "pending" and each.expires_at > caller.now for each in mine) < MOST_PENDING


def ask(caller: Actor, request: Request) -> None:
    disk.require_room(caller.tx.folder)  # The arguments are stored.
    account, connection_id = caller.account, caller.connection.id
    expires_at = caller.now + LIFETIME
    _save(
        caller, Approval(new_id("apr"), connection_id, _fingerprint(request), request, caller.now, expires_at)
    )
    notices.queue(caller.tx, caller.now, account.id, account.owner_connection_id, notices.APPROVAL)
    activity.record(caller, "tool.asked", request.tool)


def current(owner: Actor) -> list[Approval]:
    """The pending ones, and the answers that still hold. Oldest first."""
    found = (each for each in APPROVALS.scan(owner.tx, (owner.account.id,)) if each.expires_at > owner.now)
    return sorted(found, key=lambda each: each.id)


def decide(owner: Actor, approval_id: str, decision: Decision) -> None:
    approval = require(owner, approval_id)
    request = approval.request
    if approval.state != "pending":
        raise invalid("That call has already been answered.")
    if decision == "always":
        if request.tier != "t2":
            raise invalid("This call needs your approval every time.")
        permission = Permission(approval.connection_id, request.server, request.tool, owner.now)
        PERMISSIONS.put(
            owner.tx, (owner.account.id, approval.connection_id, request.server, request.tool), permission
        )
        # The permission now covers these, and none must outlive its withdrawal.
        for each in list(
            APPROVALS.scan(owner.tx, (owner.account.id, approval.connection_id, request.server))
        ):
            if (each.request.tool, each.request.tier, each.state) == (request.tool, "t2", "pending"):
                drop(owner.tx, owner.account.id, each)
        activity.record(owner, "tool.permitted", request.tool)
    else:
        state: Literal["approved", "denied"] = "approved" if decision == "once" else "denied"
        _save(owner, replace(approval, state=state, expires_at=owner.now + LIFETIME))
        activity.record(owner, "tool.approved" if decision == "once" else "tool.denied", request.tool)


def take_back(owner: Actor, approval_id: str) -> Approval:
    """Forget an answer, so that the same call asks again."""
    approval = require(owner, approval_id)
    drop(owner.tx, owner.account.id, approval)
    activity.record(owner, "tool.withdrawn", approval.request.tool)
    return approval


def permissions(owner: Actor) -> list[Permission]:
    return list(PERMISSIONS.scan(owner.tx, (owner.account.id,)))


def withdraw_permission(owner: Actor, connection_id: str, tool: str) -> None:
    for each in permissions(owner):
        if (each.connection_id, each.tool) == (connection_id, tool):
            PERMISSIONS.delete(owner.tx, (owner.account.id, connection_id, each.server, tool))
            activity.record(owner, "tool.withdrawn", tool)


def drop(tx: Transaction, account_id: str, approval: Approval) -> None:
    APPROVALS.delete(tx, _key(account_id, approval))
    _changed(tx, account_id, approval)


def drop_all(tx: Transaction, account_id: str, connection_id: str, server: str) -> None:
    for each in list(APPROVALS.scan(tx, (account_id, connection_id, server))):
        drop(tx, account_id, each)


def require(owner: Actor, approval_id: str) -> Approval:
    for each in current(owner) if owner.is_owner else ():
        if each.id == approval_id:
            return each
    raise not_found("request", "It has run, or expired, or its connection lost the server.")


def _fingerprint(request: Request) -> str:
    return digest(f"{request.tool} {request.arguments}")


def _key(account_id: str, approval: Approval) -> tuple[str, str, str, str]:
    return account_id, approval.connection_id, approval.request.server, approval.fingerprint


def _save(actor: Actor, approval: Approval) -> None:
    key = _key(actor.account.id, approval)
    APPROVALS.put(actor.tx, key, approval)
    _EXPIRY.schedule(actor.tx, approval.expires_at, " ".join(key))
    _changed(actor.tx, actor.account.id, approval)


def _changed(tx: Transaction, account_id: str, approval: Approval) -> None:
    tx.announce(approval.connection_id)
    account = ACCOUNTS.get(tx, (account_id,))
    if account and not any(each.state == "pending" for each in APPROVALS.scan(tx, (account_id,))):
        whose = (account_id, account.owner_connection_id)
        notices.cancel(tx, whose, "The call was dealt with first.", only=notices.APPROVAL)


def _expire(tx: Transaction, now: datetime, name: str) -> None:
    account_id, connection_id, server, fingerprint = name.split()
    approval = APPROVALS.get(tx, (account_id, connection_id, server, fingerprint))
    if approval and approval.expires_at <= now:
        drop(tx, account_id, approval)


_EXPIRY = Expiry("approval", _expire)
