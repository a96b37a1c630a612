"""Importing memories. As with files, the page's script asks for a ticket and sends the bytes with it."""

import quart

from ....core.errors import invalid
from ....core.files.saving import NAME_CHARACTERS
from ....core.files.uploads import TICKET_HEADER
from ....service.importing.uploaded import Imports
from ... import envelope
from ...exchange import Request, Response
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import respond
from .browsing import memory_page

# The gate answers it, because Quart would hold the body in memory.
UPLOAD_PATH = "/api/import"

blueprint = quart.Blueprint("memory_import", __name__, url_prefix="/memory/import")


@blueprint.get("")
async def show() -> quart.Response:
    return memory_page("import", run=site().imports.runs.get(visitor.caller().connection.account_id))


@blueprint.post("")
async def begin() -> quart.Response:
    caller, name, size = visitor.caller(), field("name"), field("size")
    site().pipeline.count(caller.connection.id)
    if not (0 < len(name) <= NAME_CHARACTERS and size.isdecimal() and len(size) < 20):
        raise invalid("Choose a file to import. This page needs JavaScript to send it.")
    ticket = site().imports.begin(caller, name, int(size), bool(field("dry_run")))
    where = {"path": UPLOAD_PATH, "headers": {TICKET_HEADER: ticket}}
    return respond(envelope.success(where), mimetype="application/json")


async def upload(imports: Imports, request: Request) -> Response:
    await imports.receive(request.header(TICKET_HEADER.lower().encode()), request.read)
    return Response(200, envelope.success({}))
