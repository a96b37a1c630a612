"""Home: how to connect an assistant, and those that are connected."""

import shlex
from dataclasses import dataclass

import quart

from ...core.calls.call import Call
from ...core.identity import connections
from ...core.identity.records import Connection
from ...core.identity.scopes import READ_ONLY
from ...service.urls import MCP_PATH
from ..pages import visitor
from ..pages.context import arrival, site
from ..pages.rendering import page

blueprint = quart.Blueprint("home", __name__)


@dataclass(frozen=True)
class Assistant:
    connection: Connection
    state: str
    read_only: bool


@blueprint.get("/")
async def home() -> quart.Response:
    origin, addresses = arrival().origin, site().addresses
    return page(
        "home.html",
        assistants=visitor.read(_assistants),
        mcp_url=origin + MCP_PATH,
        # Shells take the brackets of an IPv6 address for a pattern.
        shell_url=shlex.quote(origin + MCP_PATH),
        oauth=addresses.oauth_issuer(origin) is not None,
        oauth_home=addresses.oauth_issuer(site().service.settings.public_url or origin),
    )


def _assistants(owner: Call) -> list[Assistant]:
    """Newest first."""
    found = [
        Assistant(each, each.state(owner.now), set(each.scopes) <= set(READ_ONLY))
        for each in connections.of_account(owner.tx, owner.account.id)
        if each.id != owner.connection.id and not each.revoked_at
    ]
    return sorted(found, key=lambda each: each.connection.created_at, reverse=True)
