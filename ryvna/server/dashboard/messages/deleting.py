"""Deleting what the account sent: one message, or all the old ones."""

from datetime import timedelta
from functools import partial

import quart

from ....core import quotas
from ....core.errors import RyvnaError, invalid
from ....core.messages import deleting
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import local_path, page, redirect

AGES = {
    "365": "Older than a year",
    "90": "Older than 90 days",
    "30": "Older than 30 days",
    "7": "Older than a week",
    "0": "Of any age",
}
KINDS = {
    "direct": "Within my account",
    "contacts": "Sent to my contacts",
    "both": "Both kinds",
}

blueprint = quart.Blueprint("message_deleting", __name__, url_prefix="/messages")


@blueprint.post("/delete")
async def delete_one() -> quart.Response:
    await visitor.write(partial(deleting.delete_message, message_id=field("id")))
    return redirect(local_path(field("back")))


@blueprint.get("/clear")
async def choose(error: RyvnaError | None = None) -> quart.Response:
    usage = visitor.read(lambda owner: quotas.usage_of(owner.tx, owner.account.id))
    deleted = quart.request.args.get("deleted", type=int)
    return page("messages/clear.html", error, usage=usage, ages=AGES, kinds=KINDS, deleted=deleted)


@blueprint.post("/clear")
async def delete_many() -> quart.Response:
    days, kind = field("days"), field("kind")
    if days not in AGES or kind not in KINDS:
        return await choose(invalid("Choose which messages to delete."))
    pipeline, caller = site().pipeline, visitor.caller()
    # It is one call to the rate limit, however many steps it takes.
    pipeline.count(caller.connection.id)
    before = visitor.read(lambda owner: owner.now) - timedelta(days=int(days))
    piles = visitor.read(partial(deleting.piles, direct=kind != "contacts", to_contacts=kind != "direct"))
    total = 0
    while piles:
        step = partial(deleting.delete_some, pile=piles.pop(), before=before, recorded=total > 0)
        count, rest = await pipeline.write(caller, step)
        total += count
        if rest:
            piles.append(rest)
    return redirect(f"/messages/clear?deleted={total}")
