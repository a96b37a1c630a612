"""Connect an assistant: the steps for one client, a key if it needs one, and a light for its first call."""

import quart

from ....core.calls.call import Call
from ....core.errors import RyvnaError, not_found
from ....core.ids import microseconds, new_id
from ...pages import visitor
from ...pages.rendering import page, redirect
from .. import guides
from . import keys
from .cards import Card, assistants, card, card_of

blueprint = quart.Blueprint("connecting", __name__)


@blueprint.get("/connections/new")
async def choose() -> quart.Response:
    visitor.caller()
    return page("connections/choose.html", clients=guides.CLIENTS, **guides.addresses())


@blueprint.get("/connections/new/<slug>")
async def show_steps(slug: str) -> quart.Response:
    query = quart.request.args
    if "made" in query:
        made = visitor.read(lambda owner: card_of(owner, query["made"]))
        return _page(slug, [made], made)
    since = query.get("since", type=int)
    if since is None:
        # The page fetches itself again to stay live, so its URL must say which connections are new.
        _client(slug)
        return redirect(
            f"/connections/new/{slug}?since={microseconds(visitor.read(lambda owner: owner.now))}"
        )

    def newcomers(owner: Call) -> list[Card]:
        new = (each for each in assistants(owner) if microseconds(each.created_at) >= since)
        return [card(owner, each) for each in new if not each.revoked_at]

    return _page(slug, visitor.read(newcomers))


@blueprint.post("/connections/new/<slug>")
async def make_key(slug: str) -> quart.Response:
    _client(slug)
    try:
        return redirect(f"/connections/new/{slug}?made={await keys.create()}")
    except RyvnaError as refusal:
        return _page(slug, [], error=refusal)


def _client(slug: str) -> guides.Client:
    visitor.caller()
    if slug not in guides.CLIENTS:
        raise not_found("client", "Choose one under Connect an assistant.")
    return guides.CLIENTS[slug]


def _page(
    slug: str, watched: list[Card], made: Card | None = None, error: RyvnaError | None = None
) -> quart.Response:
    client, addresses = _client(slug), guides.addresses()
    by_oauth = client.hosted or (made is None and addresses["oauth"] and "oauth" in client.ways)
    steps = guides.written(f"clients/{slug}", by_oauth=by_oauth)
    if "key" in client.ways and not by_oauth:
        steps = f"{guides.written('clients/key')}\n\n{steps}"
    return page(
        "connections/steps.html",
        error,
        slug=slug,
        client=client,
        by_oauth=by_oauth,
        steps=guides.as_html(steps),
        reaching=guides.as_html(guides.written("reaching", only=slug)) if client.hosted else None,
        made=made,
        secret=made and keys.take_secret(made.connection),
        watched=watched,
        terms=keys.TERMS,
        form_key=new_id("form"),
        **addresses,
    )
