import quart

from ... import __version__
from ...core.identity.records import ACCOUNTS
from ...service.urls import INSTANCE, INSTANCE_HEADER
from .. import envelope
from .context import site
from .rendering import respond

blueprint = quart.Blueprint("health", __name__)


@blueprint.get("/healthz")
async def health() -> quart.Response:
    with site().service.store.read() as tx:
        ACCOUNTS.first(tx)
    response = respond(
        envelope.success({"status": "ok", "version": __version__}), mimetype="application/json"
    )
    response.headers[INSTANCE_HEADER] = INSTANCE
    return response
