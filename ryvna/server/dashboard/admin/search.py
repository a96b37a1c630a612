"""Admin: the model for search by meaning."""

import quart

from ....core.calls.call import Call
from ....core.identity import administration
from ....core.search import index
from ....service.model import model_files
from ...pages import visitor
from ...pages.context import site
from ...pages.rendering import page, redirect

blueprint = quart.Blueprint("admin_search", __name__, url_prefix="/admin/search")


@blueprint.get("")
async def show() -> quart.Response:
    def count_waiting(admin: Call) -> int:
        administration.require(admin)
        return index.unembedded(admin.tx, model_files.NAME)

    service = site().service
    return page(
        "admin/search.html",
        None,
        waiting=visitor.read(count_waiting),
        name=model_files.NAME,
        installed=service.runtime.meaning is not None,
        downloaded=service.model.downloaded,
        total=model_files.TOTAL_BYTES,
        problem=service.model.problem,
    )


@blueprint.post("/install")
async def install() -> quart.Response:
    visitor.read(administration.require)
    site().service.model.ask_to_install()
    return redirect("/admin/search")


@blueprint.post("/remove")
async def remove() -> quart.Response:
    visitor.read(administration.require)
    await site().service.model.remove()
    return redirect("/admin/search")
