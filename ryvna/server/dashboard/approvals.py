"""Tool calls that wait for the owner, and the answers that they have given."""

from typing import Any, NamedTuple, cast, get_args

import quart
import trio

from ...core.calls.call import Call
from ...core.errors import invalid
from ...core.gateway import approvals, grants
from ...core.gateway.approvals import Decision
from ...core.gateway.records import Approval
from ...core.identity import connections
from ...core.identity.records import Connection
from ..pages import visitor
from ..pages.context import field
from ..pages.rendering import page, redirect
from . import exact_arguments

blueprint = quart.Blueprint("approvals", __name__)


class Asked(NamedTuple):
    approval: Approval
    connection: Connection
    arguments: exact_arguments.Shown


def waiting(owner: Call, most: int) -> dict[str, Any]:
    """Oldest first, so that a new request never moves a button from under the pointer."""
    pending = [each for each in approvals.current(owner) if each.state == "pending"]
    shown = [
        Asked(
            each,
            connections.assistant(owner, each.connection_id),
            exact_arguments.excerpt(each.request.arguments),
        )
        for each in pending[:most]
    ]
    return {"shown": shown, "more": len(pending) - len(shown)}


def standing(owner: Call, connection: Connection) -> dict[str, Any]:
    """What a connection may call, and the answers that still hold for it."""
    theirs = (each for each in approvals.current(owner) if each.connection_id == connection.id)
    return {
        "servers": grants.servers_of(owner.tx, connection),
        "permissions": [each for each in approvals.permissions(owner) if each.connection_id == connection.id],
        "answers": [each for each in theirs if each.state != "pending"],
    }


@blueprint.get("/approvals/<approval_id>")
async def show(approval_id: str) -> quart.Response:
    approval = visitor.read(lambda owner: approvals.require(owner, approval_id))
    connection = visitor.read(lambda owner: connections.assistant(owner, approval.connection_id))
    arguments = await trio.to_thread.run_sync(exact_arguments.whole, approval.request.arguments)
    return page("approvals/approval.html", asked=Asked(approval, connection, arguments))


@blueprint.post("/approvals/<approval_id>")
async def decide(approval_id: str) -> quart.Response:
    decision = field("decision")
    if decision not in get_args(Decision):
        raise invalid("Choose whether to allow the call.")
    await visitor.write(lambda owner: approvals.decide(owner, approval_id, cast(Decision, decision)))
    return redirect(f"/?answered={decision}")


@blueprint.post("/approvals/<approval_id>/withdraw")
async def take_back(approval_id: str) -> quart.Response:
    approval = await visitor.write(lambda owner: approvals.take_back(owner, approval_id))
    return redirect(f"/connections/{approval.connection_id}?done=withdraw")


@blueprint.post("/connections/<connection_id>/permissions/withdraw")
async def withdraw(connection_id: str) -> quart.Response:
    tool = field("tool")
    connection = visitor.read(lambda owner: connections.assistant(owner, connection_id))
    await visitor.write(lambda owner: approvals.withdraw_permission(owner, connection.id, tool))
    return redirect(f"/connections/{connection.id}?done=withdraw")
