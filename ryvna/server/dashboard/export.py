from collections.abc import AsyncIterator

import quart

from ...service.export import Export
from ..pages import visitor
from ..pages.context import site
from ..pages.rendering import stream

blueprint = quart.Blueprint("export", __name__)


@blueprint.post("/settings/export")
async def export() -> quart.Response:
    service, pipeline, caller = site().service, site().pipeline, visitor.caller()
    pipeline.count(caller.connection.id)
    account, now = visitor.read(lambda owner: (owner.account, owner.now))
    pieces = Export(service.store, service.blobs, account, now).pieces()

    async def body() -> AsyncIterator[bytes]:
        while piece := await pipeline.slowly(next, pieces, b""):
            # This raises once the browser is signed out, which cuts the download short.
            yield pipeline.read(caller, lambda owner: piece)

    name = f"ryvna-{account.handle}-{now:%Y-%m-%d}.zip"
    return stream(body(), "application/zip", {"Content-Disposition": f'attachment; filename="{name}"'})
