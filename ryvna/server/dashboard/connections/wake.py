"""Wake notices: where a connection's go, a test, and what became of each. The person's own are in Settings."""

from typing import Any, cast, get_args
from urllib.parse import urlsplit

import quart

from ....core.calls.call import Call
from ....core.errors import Code, RyvnaError, invalid
from ....core.wake import targets
from ....core.wake.records import Way
from ....service.wake import wake_targets
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import page, redirect

NOTICES_SHOWN = 25

blueprint = quart.Blueprint("wake", __name__)


@blueprint.route("/settings/notices", methods=["GET", "POST"])
@blueprint.route("/connections/<connection_id>/wake", methods=["GET", "POST"])
async def show(connection_id: str | None = None) -> quart.Response:
    whose = connection_id or visitor.caller().connection.id
    if quart.request.method != "POST":
        return _page(whose)
    try:
        secret = await _change(whose)
    except RyvnaError as refusal:
        if refusal.code is Code.NOT_FOUND:
            raise
        return _page(whose, refusal)
    return _page(whose, secret=secret) if secret else redirect(f"{quart.request.path}?done={field('do')}")


async def _change(connection_id: str) -> str:
    """Returns a webhook's new secret."""
    do, way, url, settings = field("do"), field("way"), field("url"), site().service.settings

    def change(owner: Call) -> str:
        if do == "test":
            targets.send_test(owner, connection_id)
        elif do == "off":
            targets.clear(owner, connection_id)
        elif do == "save" and way in get_args(Way):
            return wake_targets.choose(settings, owner, connection_id, cast(Way, way), url).secret
        else:
            raise invalid("Choose where the notices go.")
        return ""

    return await visitor.write(change)


def _page(connection_id: str, error: RyvnaError | None = None, secret: str = "") -> quart.Response:
    def look(owner: Call) -> dict[str, Any]:
        target = targets.of(owner, connection_id)
        return {
            "connection": targets.wakeable(owner, connection_id),
            "way": target and target.way,
            # The rest of a URL may be all that guards a topic or a hook.
            "host": target and urlsplit(target.url).netloc,
            "notices": targets.latest_notices(owner, connection_id, NOTICES_SHOWN),
        }

    done, mails = quart.request.args.get("done"), site().service.mailer is not None
    return page("connections/wake.html", error, secret=secret, done=done, mails=mails, **visitor.read(look))
