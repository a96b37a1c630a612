"""Contacts: asking, answering, removing and blocking."""

from collections.abc import Callable
from functools import partial

import quart

from ...core.calls.call import Call
from ...core.contacts import overview, relations
from ...core.errors import RyvnaError
from ..pages import visitor
from ..pages.context import field
from ..pages.rendering import page, redirect
from .messages.correspondence import paged

_CHANGES: dict[str, Callable[[Call, str], None]] = {
    "request": relations.request,
    "accept": relations.accept,
    "block": relations.block,
    "decline": partial(relations.undo, seen="received"),
    "withdraw": partial(relations.undo, seen="sent"),
    "remove": partial(relations.undo, seen="accepted"),
    "unblock": partial(relations.undo, seen="blocked"),
}

blueprint = quart.Blueprint("contacts", __name__)


@blueprint.get("/contacts")
async def contacts(error: RyvnaError | None = None) -> quart.Response:
    people, cursor = paged(overview.people)
    return page("contacts/list.html", error, people=people, cursor=cursor)


@blueprint.post("/contacts")
async def change() -> quart.Response:
    act = _CHANGES.get(field("action")) or quart.abort(400)
    handle = (field("person") or field("handle")).strip().removeprefix("@")
    try:
        await visitor.write(lambda owner: act(owner, handle))
    except RyvnaError as error:
        return await contacts(error)
    return redirect("/contacts")
