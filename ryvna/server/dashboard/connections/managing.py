"""Connections: a card for each assistant, and a page on which to test, change and end it."""

from collections.abc import Awaitable, Callable
from typing import Any

import quart

from ....core.calls.call import Call
from ....core.errors import RyvnaError, invalid, not_found
from ....core.identity import connections
from ....core.ids import new_id
from ....core.messages import mailbox, traffic
from ....core.wake import targets
from ...pages import visitor
from ...pages.context import field
from ...pages.rendering import page, redirect
from .. import approvals
from . import keys
from .cards import assistants, card, card_of, namesakes

PAGE_SIZE = 50
EXCHANGES_SHOWN = 6
PING = "Ping from the dashboard. Please reply to this message with “pong”, and acknowledge it."

blueprint = quart.Blueprint("connections", __name__)


@blueprint.get("/connections")
@blueprint.get("/connections/archived", defaults={"archived": True})
async def listing(archived: bool = False) -> quart.Response:
    before = quart.request.args.get("cursor")

    def look(owner: Call) -> dict[str, Any]:
        everyone = assistants(owner)
        found = [each for each in everyone if each.archived == archived and (not before or each.id < before)]
        return {
            "cards": [card(owner, each) for each in found[:PAGE_SIZE]],
            "cursor": found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None,
            "any_archived": any(each.archived for each in everyone),
            "expiring": connections.expiring_keys(owner),
            "namesakes": namesakes(owner),
        }

    return page("connections/list.html", archived=archived, **visitor.read(look))


@blueprint.get("/connections/<connection_id>")
async def show(connection_id: str, error: RyvnaError | None = None) -> quart.Response:
    query = quart.request.args

    def look(owner: Call) -> dict[str, Any]:
        shown = card_of(owner, connection_id)
        return {
            "card": shown,
            "secret": keys.take_secret(shown.connection),
            "expiring": shown.connection in connections.expiring_keys(owner),
            "namesakes": [group for group in namesakes(owner) if shown.connection in group],
            "labels": {each.id: each.label for each in assistants(owner)},
            "revoked": {each.id for each in assistants(owner) if each.revoked_at},
            "exchanges": traffic.recent(owner, connection_id, EXCHANGES_SHOWN),
            "ping": traffic.fate_of(owner, connection_id, query.get("ping", "")[:100]),
            "wake_target": targets.of(owner, connection_id),
            "tools": approvals.standing(owner, shown.connection),
            "heads": [mailbox.head(owner.tx, box) for box in (connection_id, owner.account.id)],
        }

    return page(
        "connections/connection.html",
        error,
        done=query.get("done"),
        terms=keys.TERMS,
        form_key=new_id("form"),
        **visitor.read(look),
    )


@blueprint.post("/connections/<connection_id>/<action>")
async def change(connection_id: str, action: str) -> quart.Response:
    visitor.read(lambda owner: card_of(owner, connection_id))
    if action not in _ACTIONS:
        raise not_found("page", "Go back to the connection, and try again.")
    try:
        query = await _ACTIONS[action](connection_id)
    except RyvnaError as refusal:
        return await show(connection_id, refusal)
    return redirect(f"/connections/{connection_id}?{query or f'done={action}'}")


async def _name(connection_id: str) -> None:
    label, alias = field("label"), field("alias")

    def save(owner: Call) -> None:
        before = connections.assistant(owner, connection_id)
        if label != before.label:
            connections.rename(owner, connection_id, label)
        if alias != (before.alias or ""):
            connections.set_alias(owner, connection_id, alias)

    await visitor.write(save)


async def _policy(connection_id: str) -> None:
    topics = field("topics").replace("\r\n", "\n") if field("policy") == "answer" else None
    await visitor.write(lambda owner: connections.set_response_policy(owner, connection_id, topics))


async def _extend(connection_id: str) -> None:
    days = field("extension")
    await visitor.write(
        lambda owner: connections.extend_key(owner, connection_id, keys.expiry(days, owner.now))
    )


async def _skip(connection_id: str) -> None:
    try:
        direct, from_contacts = int(field("direct")), int(field("contacts"))
    except ValueError:
        raise invalid("The form was incomplete. Try again.") from None
    await visitor.write(lambda owner: connections.skip_mail(owner, connection_id, direct, from_contacts))


async def _ping(connection_id: str) -> str:
    sent = await visitor.call(
        "connection_message_send", to=connection_id, body=PING, idempotency_key=field("idempotency_key")
    )
    return f"ping={sent.message_id}#ping"


def _plainly(rule: Callable[[Call, str], object]) -> Callable[[str], Awaitable[None]]:
    async def act(connection_id: str) -> None:
        await visitor.write(lambda owner: rule(owner, connection_id))

    return act


# Each may return the query of the page to show next.
_ACTIONS: dict[str, Callable[[str], Awaitable[str | None]]] = {
    "name": _name,
    "policy": _policy,
    "extend": _extend,
    "renew": keys.renew,
    "skip": _skip,
    "ping": _ping,
    "revoke": _plainly(connections.revoke),
    "archive": _plainly(connections.archive),
    "unhide": _plainly(connections.unhide),
}
