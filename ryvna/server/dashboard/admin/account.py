"""One person's account, as an administrator sees and changes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import quart

from ....core import quotas
from ....core.calls.call import Call
from ....core.errors import RyvnaError
from ....core.identity import accounts, administration, connections, suspension
from ....core.identity.records import Actor
from ....core.limits import DEFAULT_LIMITS, Limits
from ...pages import visitor
from ...pages.context import field, typed
from ...pages.rendering import page, redirect
from . import amounts


class Limit(NamedTuple):
    name: str
    label: str

    def shown(self, limits: Limits = DEFAULT_LIMITS) -> str:
        value = getattr(limits, self.name)
        return amounts.show_size(value) if self.name.endswith("_bytes") else f"{value:,}"

    def read(self, written: str) -> int:
        """Nothing stands for the default."""
        reader = amounts.read_size if self.name.endswith("_bytes") else amounts.read_count
        return reader(written.strip() or self.shown(), f"“{self.label}”")


LIMITS = (
    Limit("storage_bytes", "Storage"),
    Limit("file_size_bytes", "Largest file"),
    Limit("memories", "Memories"),
    Limit("file_versions", "File versions"),
    Limit("messages", "Sent messages"),
    Limit("contacts", "Contacts"),
    Limit("connections", "Connections"),
    Limit("pending_uploads", "Uploads at once"),
    Limit("mutations", "Changes kept for retries"),
)

blueprint = quart.Blueprint("admin_account", __name__, url_prefix="/admin/people/<handle>")


@blueprint.get("")
async def show(handle: str) -> quart.Response:
    return _page(handle)


@blueprint.post("/suspend")
async def suspend(handle: str) -> quart.Response:
    return await _act(handle, suspension.suspend, "suspended")


@blueprint.post("/reactivate")
async def reactivate(handle: str) -> quart.Response:
    return await _act(handle, suspension.reactivate, "reactivated")


@blueprint.post("/promote")
async def promote(handle: str) -> quart.Response:
    return await _act(handle, lambda person: administration.set_admin(person, True), "promoted")


@blueprint.post("/demote")
async def demote(handle: str) -> quart.Response:
    return await _act(handle, lambda person: administration.set_admin(person, False), "demoted")


@blueprint.post("/revoke")
async def revoke(handle: str) -> quart.Response:
    connection_id = field("connection")
    return await _act(handle, lambda person: connections.revoke(person, connection_id), "revoked")


@blueprint.post("/limits")
async def set_limits(handle: str) -> quart.Response:
    form = typed()

    def change(person: Actor) -> None:
        wanted = {limit.name: limit.read(form[limit.name]) for limit in LIMITS if limit.name in form}
        present = person.account.limits
        if changes := {name: value for name, value in wanted.items() if value != getattr(present, name)}:
            accounts.set_limits(person, changes)

    return await _act(handle, change, "limits")


async def _act(handle: str, change: Callable[[Actor], object], done: str) -> quart.Response:
    try:
        await visitor.write(lambda admin: change(administration.acting_on(admin, handle)))
    except RyvnaError as error:
        return _page(handle, error)
    me = visitor.account()
    return redirect(f"/admin/people/{handle}?done={done}" if me and me.admin else "/")


def _page(handle: str, error: RyvnaError | None = None) -> quart.Response:
    def look(admin: Call) -> dict[str, Any]:
        person = administration.acting_on(admin, handle)
        account = person.account
        return {
            "person": account,
            "last_admin": suspension.is_last_administrator(person),
            "used": quotas.usage_of(admin.tx, account.id),
            "active": connections.count_active(person),
            "connections": connections.unrevoked_assistants(admin.tx, account),
        }

    done = quart.request.args.get("done")
    return page("admin/person.html", error, limits=LIMITS, done=done, **visitor.read(look))
