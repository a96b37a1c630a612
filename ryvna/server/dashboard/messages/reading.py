"""Messages: conversations with contacts, the person's own mailbox, and what their assistants tell each other."""

from typing import Any

import quart

from ....core.calls.call import Call
from ....core.contacts import overview as contacts
from ....core.errors import RyvnaError
from ....core.identity import connections
from ....core.ids import new_id
from ....core.messages import mailbox, overview
from ...pages import visitor
from ...pages.context import field
from ...pages.rendering import page, redirect
from .correspondence import on_first_page, paged, send

blueprint = quart.Blueprint("messages", __name__, url_prefix="/messages")


def _tab(template: str, error: RyvnaError | None = None, **values: Any) -> quart.Response:
    def counts(owner: Call) -> dict[str, int]:
        me = owner.connection.id
        return {"unread": contacts.unread_total(owner), "waiting": mailbox.pending(owner.tx, me, me)}

    return page(template, error, first_page=on_first_page(), **visitor.read(counts), **values)


@blueprint.get("")
async def conversations() -> quart.Response:
    rows, cursor = paged(contacts.conversations)
    return _tab("messages/conversations.html", rows=rows, cursor=cursor)


@blueprint.get("/with/<handle>")
async def conversation(handle: str, error: RyvnaError | None = None) -> quart.Response:
    person = visitor.read(lambda owner: contacts.partner(owner, handle))
    rows, cursor = paged(lambda owner, after: contacts.history(owner, person.side, after))
    return page(
        "messages/conversation.html",
        error,
        person=person,
        rows=rows,
        cursor=cursor,
        first_page=on_first_page(),
        key=new_id("form"),
    )


@blueprint.post("/with/<handle>")
async def write_to_contact(handle: str) -> quart.Response:
    try:
        await send("message_send", to=handle)
    except RyvnaError as error:
        return await conversation(handle, error)
    return redirect(f"/messages/with/{handle.lower()}#reply")


@blueprint.post("/with/<handle>/read")
async def mark_read(handle: str) -> quart.Response:
    side = visitor.read(lambda owner: contacts.partner(owner, handle)).side
    await visitor.call(
        "conversation_mark_read", conversation_id=side.conversation_id, through_message_id=field("through")
    )
    return redirect(f"/messages/with/{side.other_handle}")


@blueprint.get("/owner")
async def own_mailbox(error: RyvnaError | None = None) -> quart.Response:
    rows, cursor = paged(overview.received)
    return _tab(
        "messages/owner.html",
        error,
        rows=rows,
        cursor=cursor,
        assistants=visitor.read(_addressees),
        key=new_id("form"),
    )


def _addressees(owner: Call) -> dict[str, str]:
    return {
        each.id: f"{each.label} (@{each.alias})" if each.alias else each.label
        for each in connections.of_account(owner.tx, owner.account.id)
        if each.can_receive(owner.now) and each.id != owner.connection.id
    }


@blueprint.post("/owner")
async def write_to_assistant() -> quart.Response:
    try:
        sent = await send("connection_message_send", to=field("to"))
    except RyvnaError as error:
        return await own_mailbox(error)
    return redirect(f"/messages/thread/{sent.message_id}")


@blueprint.post("/owner/acknowledge")
async def acknowledge() -> quart.Response:
    through = field("through")
    await visitor.write(lambda owner: overview.acknowledge_through(owner, through))
    return redirect("/messages/owner")


@blueprint.get("/exchanges")
async def exchanges() -> quart.Response:
    rows, cursor = paged(overview.exchanges)
    return _tab("messages/exchanges.html", rows=list(filter(None, rows)), cursor=cursor)


@blueprint.get("/thread/<message_id>")
async def thread(message_id: str, error: RyvnaError | None = None) -> quart.Response:
    rows, cursor = paged(lambda owner, after: overview.exchange(owner, message_id, after))
    return page("messages/thread.html", error, rows=rows, cursor=cursor, first_page=on_first_page())


@blueprint.post("/thread/<message_id>")
async def reply(message_id: str) -> quart.Response:
    try:
        await send("connection_message_send", reply_to_message_id=field("reply_to"))
    except RyvnaError as error:
        return await thread(message_id, error)
    return redirect(quart.url_for(".thread", message_id=message_id))
