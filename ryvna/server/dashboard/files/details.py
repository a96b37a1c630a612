"""One file, the visitor's own or shared with them. Assistants that cannot download hand out this link."""

from dataclasses import dataclass
from secrets import token_urlsafe
from urllib.parse import urlencode, urlsplit

import quart

from ....core.calls.call import Call
from ....core.contacts.overview import accepted_handles
from ....core.errors import Code, RyvnaError
from ....core.files import content_types, downloads
from ....core.files.access import readable_version
from ....core.files.reading import FileDetails
from ....core.files.records import Version
from ....core.identity.records import CONNECTIONS
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import page, redirect
from ..markdown import markdown
from .wording import plain_words

PREVIEW_TEXT_BYTES = 32 * 1024
PREVIEW_IMAGE_BYTES = 10 * 1024 * 1024
_RASTER_IMAGES = {"image/avif", "image/bmp", "image/gif", "image/jpeg", "image/png", "image/webp"}
_NO_SUCH_SHARE = "That person is not your contact, or the file was deleted."

blueprint = quart.Blueprint("details", __name__)


@dataclass(frozen=True)
class Preview:
    kind: str
    text: str = ""
    cut_short: bool = False


@blueprint.get("/<file_id>")
async def show(file_id: str) -> quart.Response:
    return await _page(file_id, quart.request.args.get("version"))


@blueprint.get("/<file_id>/download")
async def download(file_id: str) -> quart.Response:
    """A download URL lasts five minutes, so it is made at the click and not with the page."""
    with plain_words():
        file = await visitor.call(
            "file_get", file_id=file_id, version_id=quart.request.args.get("version"), limit=1
        )
    return redirect(urlsplit(file.download.url).path)


@blueprint.post("/<file_id>/share")
async def share(file_id: str) -> quart.Response:
    version_id = field("version")
    with plain_words():
        version = visitor.read(lambda owner: readable_version(owner, file_id, version_id or None))
    try:
        with plain_words(missing=_NO_SUCH_SHARE):
            await visitor.call(
                "message_send",
                to=field("to"),
                body=field("note").replace("\r\n", "\n").strip() or "Here is a file for you.",
                attachment_version_ids=[version.id],
                idempotency_key=field("key"),
            )
    except RyvnaError as error:
        return await _page(file_id, version.id, error)
    return redirect(f"/files/{file_id}?{urlencode({'version': version.id, 'done': 'shared'})}")


@blueprint.post("/<file_id>/unshare")
async def unshare(file_id: str) -> quart.Response:
    with plain_words():
        await visitor.call(
            "file_unshare", file_id=file_id, handle=field("handle"), version_id=field("version")
        )
    return redirect(f"/files/{file_id}?done=unshared")


@blueprint.post("/<file_id>/delete")
async def delete(file_id: str) -> quart.Response:
    try:
        with plain_words():
            await visitor.call(
                "file_delete",
                file_id=file_id,
                expected_current_version_id=field("version"),
                idempotency_key=field("key"),
            )
    except RyvnaError as error:
        if error.code is not Code.VERSION_CONFLICT:
            raise
        return await _page(file_id, None, error)
    return redirect("/files?done=deleted")


async def _page(file_id: str, version_id: str | None, error: RyvnaError | None = None) -> quart.Response:
    asked = quart.request.args
    with plain_words():
        file: FileDetails = await visitor.call(
            "file_get", file_id=file_id, version_id=version_id, cursor=asked.get("cursor")
        )
        shown = visitor.read(lambda owner: readable_version(owner, file_id, file.version_id))
        # Numbers and authors would tell a contact about what was not shared with them.
        origins = {} if file.shared_by else visitor.read(lambda owner: _origins(owner, file))
    return page(
        "files/file.html",
        error,
        file=file,
        shown=shown,
        origins=origins,
        preview=await site().pipeline.slowly(visitor.read, lambda owner: _preview(owner, shown)),
        contacts=visitor.read(accepted_handles),
        key=token_urlsafe(16),
        paged=file.has_more or "cursor" in asked,
        done=asked.get("done"),
    )


def _origins(owner: Call, file: FileDetails) -> dict[str, tuple[int, str]]:
    """The number of each version on the page, and who saved it."""

    def author(connection_id: str) -> str:
        if connection_id == owner.connection.id:
            return "you"
        return CONNECTIONS.require(owner.tx, (owner.account.id, connection_id)).label

    versions = (readable_version(owner, file.file_id, each.version_id) for each in file.versions)
    return {each.id: (each.number, author(each.author_id)) for each in versions}


def _preview(owner: Call, version: Version) -> Preview | None:
    kind = content_types.essence(version.content_type)
    if version.is_text and version.size:
        # All that is ignored is a character cut off at the end.
        text = downloads.read_bytes(owner, version, 0, PREVIEW_TEXT_BYTES).decode("utf-8-sig", "ignore")
        cut_short = version.size > PREVIEW_TEXT_BYTES
        if kind == "text/markdown":
            return Preview("markdown", markdown(text), cut_short)
        return Preview("text", text, cut_short)
    return Preview("image") if kind in _RASTER_IMAGES and 0 < version.size <= PREVIEW_IMAGE_BYTES else None
