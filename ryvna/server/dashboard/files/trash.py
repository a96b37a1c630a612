from datetime import datetime
from functools import partial
from typing import Annotated

import msgspec
import quart

from ....core.calls.call import Call
from ....core.errors import Code, RyvnaError, invalid
from ....core.files import trash
from ....core.files.access import find_own
from ....core.files.reading import FileListArguments
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import page, redirect
from .listing import PER_PAGE
from .wording import plain_words

blueprint = quart.Blueprint("trash", __name__)


@blueprint.get("/trash")
async def deleted_files() -> quart.Response:
    asked = quart.request.args
    wanted = FileListArguments(limit=PER_PAGE, cursor=asked.get("cursor"))
    with plain_words():
        _, cursor, files = visitor.read(lambda owner: trash.listing(owner, wanted))
    last_deleted = visitor.read(trash.last_deleted)
    return page(
        "files/trash.html", files=files, cursor=cursor, last_deleted=last_deleted, done=asked.get("done")
    )


@blueprint.post("/<file_id>/restore")
async def restore(file_id: str) -> quart.Response:
    name = field("name").strip()

    def restore_once(owner: Call) -> None:
        if find_own(owner, file_id) is None:
            trash.restore(owner, file_id, name)

    try:
        await visitor.write(restore_once)
    except RyvnaError as error:
        file = visitor.read(lambda owner: trash.in_trash(owner, file_id))
        if error.code is Code.NAME_EXISTS:
            error.message = "You have another file with this name. Choose a new one to keep both."
        return page("files/restore.html", error, file=file)
    return redirect(f"/files/{file_id}?done=restored")


@blueprint.post("/trash/empty")
async def empty() -> quart.Response:
    """Erases no file that was deleted after those that the page showed."""
    pipeline, caller = site().pipeline, visitor.caller()
    try:
        deleted_by: datetime = msgspec.convert(field("until"), Annotated[datetime, msgspec.Meta(tz=True)])
    except msgspec.ValidationError:
        raise invalid("The form was incomplete. Open the trash and try again.") from None
    # It counts as one call, however many steps it takes.
    pipeline.count(caller.connection.id)
    while await pipeline.write(caller, partial(trash.empty_trash_step, deleted_by=deleted_by)):
        pass
    return redirect("/files/trash?done=emptied")
