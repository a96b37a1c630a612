"""Server-sent events that say only that something changed. The page then fetches itself again."""

from collections.abc import AsyncIterator

import quart
import trio

from ...core import activity
from ...core.calls.call import Call
from ...core.errors import RyvnaError
from ...core.identity import connections
from ...service.pipeline import Caller
from ..pages import visitor
from ..pages.context import Site, site
from ..pages.rendering import stream

# Changes are gathered for this long, so that a busy account costs its pages a few fetches a second at most.
GATHER_SECONDS = 0.3
# Proxies drop a silent stream.
KEEP_ALIVE_SECONDS = 25

_SIGNED_OUT = b"event: signed-out\ndata:\n\n"

blueprint = quart.Blueprint("live", __name__)


@blueprint.get("/live")
async def live() -> quart.Response:
    caller = visitor.caller() if visitor.account() else None
    if caller:
        site().pipeline.count(caller.connection.id)
    return stream(_events(site(), caller), "text/event-stream", {"X-Accel-Buffering": "no"})


async def _events(site: Site, caller: Caller | None) -> AsyncIterator[bytes]:
    # The first event covers whatever happened between the page and its stream.
    changed = True
    try:
        while caller and not site.service.closing:
            quiet = trio.CancelScope()
            # From before the event is sent, so that nothing which happens meanwhile is missed.
            with site.service.wakeups.cancelling(quiet, site.pipeline.read(caller, _topics)):
                yield b"event: changed\ndata:\n\n" if changed else b":\n\n"
                with quiet:
                    await trio.sleep(KEEP_ALIVE_SECONDS)
            if changed := quiet.cancel_called:
                await trio.sleep(GATHER_SECONDS)
    except RyvnaError:
        caller = None
    if caller is None:
        yield _SIGNED_OUT


def _topics(owner: Call) -> tuple[str, ...]:
    account_id = owner.account.id
    live = (each.id for each in connections.of_account(owner.tx, account_id) if not each.revoked_at)
    return (account_id, activity.topic(account_id), *live)
