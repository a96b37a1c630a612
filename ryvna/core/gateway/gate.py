"""Whether a call may go to its server now. Its approval is spent in this transaction, so before the call."""

from typing import Literal

from .. import activity
from ..errors import RyvnaError, not_found
from ..identity.records import Actor
from . import approvals, grants
from .records import PERMISSIONS, Request

# Refusals are returned and not raised, so that their entry in the activity is kept.
Verdict = Literal["run", "wait", "denied", "forbidden", "crowded"]


def no_such_tool() -> RyvnaError:
    return not_found("tool", "List the tools again.")


def require_grant(caller: Actor, server: str) -> None:
    if server not in grants.servers_of(caller.tx, caller.connection):
        raise no_such_tool()


def admit(caller: Actor, request: Request) -> Verdict:
    require_grant(caller, request.server)
    verdict = _judge(caller, request)
    if verdict != "wait":
        activity.record(caller, "tool.called" if verdict == "run" else "tool.refused", request.tool)
    return verdict


def note_unavailable(caller: Actor, server: str) -> None:
    activity.record(caller, "tool.unavailable", server)


def _judge(caller: Actor, request: Request) -> Verdict:
    if request.tier == "t4":
        return "forbidden"
    if request.tier in ("t0", "t1"):
        return "run"
    approval = approvals.find(caller, request)
    if approval and approval.state == "denied":
        return "denied"
    key = (caller.account.id, caller.connection.id, request.server, request.tool)
    if (approval and approval.state == "approved") or (
        request.tier == "t2" and PERMISSIONS.get(caller.tx, key)
    ):
        if approval:
            approvals.drop(caller.tx, caller.account.id, approval)
        return "run"
    if approval is None:
        if not approvals.has_room(caller):
            return "crowded"
        approvals.ask(caller, request)
    return "wait"
