"""Admin: the gateway's servers, and who is granted each. Servers themselves are listed only by the operator."""

from typing import NamedTuple

import quart

from ....core.calls.call import Call
from ....core.errors import RyvnaError, not_found
from ....core.gateway import grants
from ....core.gateway.danger import DEFAULT_TIER
from ....core.identity import administration, connections
from ....core.identity.records import Connection
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import page, redirect

blueprint = quart.Blueprint("admin_tools", __name__, url_prefix="/admin/tools")


class Candidate(NamedTuple):
    handle: str
    connection: Connection
    servers: list[str]
    is_grantable: bool


@blueprint.get("")
async def show(error: RyvnaError | None = None) -> quart.Response:
    visitor.read(administration.require)
    upstreams = site().service.upstreams
    # The template is not given the configuration, which holds secrets.
    servers = [
        (name, each.config.transport, each.config.tier_override, each.state)
        for name, each in sorted(upstreams.servers.items())
    ]
    return page(
        "admin/tools.html",
        error,
        servers=servers,
        default_tier=DEFAULT_TIER,
        candidates=visitor.read(_candidates) if servers else [],
        problem=upstreams.problem,
        done=quart.request.args.get("done"),
    )


@blueprint.post("/<any(grant, ungrant):action>")
async def change(action: str) -> quart.Response:
    server, (handle, _, connection_id) = field("server"), field("connection").partition(" ")
    is_listed = server in site().service.upstreams.servers

    def act(admin: Call) -> None:
        person = administration.acting_on(admin, handle)
        connection = connections.assistant(person, connection_id)
        if not is_listed:
            raise not_found("server", "The operator may have removed it.")
        (grants.grant if action == "grant" else grants.ungrant)(person, connection.id, server)

    try:
        await visitor.write(act)
    except RyvnaError as error:
        return await show(error)
    return redirect(f"/admin/tools?done={action}")


def _candidates(admin: Call) -> list[Candidate]:
    return [
        Candidate(account.handle, each, grants.recorded_for(admin.tx, each), grants.is_grantable(each))
        for account in administration.everyone(admin)
        for each in connections.unrevoked_assistants(admin.tx, account)
    ]
