import quart

from ....core.quotas import usage_of
from ...pages import visitor
from ...pages.rendering import page
from .wording import plain_words

PER_PAGE = 50

blueprint = quart.Blueprint("listing", __name__)


@blueprint.get("", defaults={"shared": False})
@blueprint.get("/shared", defaults={"shared": True})
async def files(shared: bool) -> quart.Response:
    asked = quart.request.args
    query = asked.get("q", "").strip()
    with plain_words():
        found = await visitor.call(
            "file_list", query=query, shared_with_me=shared, limit=PER_PAGE, cursor=asked.get("cursor")
        )
    usage = visitor.read(lambda owner: usage_of(owner.tx, owner.account.id))
    return page(
        "files/list.html", found=found, query=query, shared=shared, usage=usage, done=asked.get("done")
    )
