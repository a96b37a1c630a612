"""What the upload script calls before and after its PUT, since the API's own routes take no cookie."""

from urllib.parse import urlsplit

import quart

from ....core.errors import Code, RyvnaError
from ....core.files import uploads
from ....core.files.access import own_file
from ... import envelope
from ...pages import visitor
from ...pages.context import field
from ...pages.rendering import respond
from .wording import plain_words

blueprint = quart.Blueprint("uploading", __name__, url_prefix="/uploads")


@blueprint.post("")
async def begin() -> quart.Response:
    """Answers with where to send the bytes, or with the fields that would add a version to a taken name."""
    sent = {name: field(name) for name in ("name", "size", "file_id", "expected_current_version_id")}
    try:
        with plain_words():
            begun = await visitor.call("file_upload_begin", **sent)
    except RyvnaError as error:
        if error.code is not Code.NAME_EXISTS or not error.details:
            raise
        holder_id = error.details["file_id"]
        holder = visitor.read(lambda owner: own_file(owner, holder_id))
        return _answer(taken={"file_id": holder.id, "expected_current_version_id": holder.current_version_id})
    # A path, because the public URL need not be the address that this browser uses.
    return _answer(id=begun.upload_id, path=urlsplit(begun.upload_url).path, headers=begun.upload_headers)


@blueprint.post("/<upload_id>/complete")
async def complete(upload_id: str) -> quart.Response:
    with plain_words(missing="The upload has ended, or its file was deleted."):
        saved = await visitor.call("file_upload_complete", upload_id=upload_id)
    return _answer(file_id=saved.file_id)


@blueprint.post("/<upload_id>/cancel")
async def cancel(upload_id: str) -> quart.Response:
    await visitor.write(lambda owner: uploads.cancel(owner, upload_id))
    return _answer()


def _answer(**data: object) -> quart.Response:
    return respond(envelope.success(data), mimetype="application/json")
