"""A memory's versions: who made each, what it changed, and going back to one."""

from collections.abc import Iterator

import quart

from ryvna_storage import Key

from ....core.calls.call import Call
from ....core.errors import Code, RyvnaError, not_found
from ....core.memory import changes
from ....core.memory.owner import restore_revision
from ....core.memory.records import REVISIONS, Memory, Revision, Text
from ...pages import visitor
from ...pages.context import site
from ...pages.rendering import redirect
from .. import pager
from ..activity import who
from .browsing import PAGE_ROWS, memory_page, require, seen_version
from .differences import differences

blueprint = quart.Blueprint("memory_history", __name__, url_prefix="/memory/<memory_id>/history")


@blueprint.get("")
async def history(memory_id: str) -> quart.Response:
    memory = require(memory_id)

    def rows(owner: Call, after: Key) -> Iterator[tuple[Key, object]]:
        for each in REVISIONS.scan(owner.tx, (owner.account.id, memory.id), after, reverse=True):
            earlier = REVISIONS.get(owner.tx, (owner.account.id, memory.id, each.version - 1))
            changed = _changed_parts(earlier.text, each.text) if earlier else None
            yield (each.version,), (each, who(owner, each.connection_id), changed)

    found, cursor = visitor.read(lambda owner: pager.take(owner, rows, PAGE_ROWS))
    return memory_page("history", memory=memory, rows=found, cursor=cursor)


@blueprint.get("/<int:version>")
async def show(memory_id: str, version: int, error: RyvnaError | None = None) -> quart.Response:
    memory = require(memory_id)
    revision, earlier = _revision(memory, version), _revision(memory, max(version - 1, 1))
    return memory_page(
        "version",
        error,
        memory=memory,
        revision=revision,
        earlier=earlier.text,
        author=visitor.read(lambda owner: who(owner, revision.connection_id)),
        changed=await site().pipeline.slowly(differences, earlier.text.content, revision.text.content),
    )


@blueprint.post("/<int:version>")
async def restore(memory_id: str, version: int) -> quart.Response:
    wanted, seen = _revision(require(memory_id), version).text, seen_version()

    def go_back(owner: Call) -> None:
        if changes.require(owner, memory_id).latest.text != wanted:
            restore_revision(owner, memory_id, version, seen)

    try:
        await visitor.write(go_back)
    except RyvnaError as refusal:
        if refusal.code is not Code.VERSION_CONFLICT:
            raise
        message = "This memory has changed since you opened the page. Look at its latest version first."
        return await show(memory_id, version, RyvnaError(refusal.code, message))
    return redirect(f"/memory/{memory_id}")


def _revision(memory: Memory, version: int) -> Revision:
    if not 1 <= version <= memory.latest.version:
        raise not_found("version", "The memory's history lists them.")
    return visitor.read(lambda owner: changes.require_revision(owner, memory, version))


def _changed_parts(old: Text, new: Text) -> list[str]:
    same = {"title": old.title == new.title, "text": old.content == new.content, "tags": old.tags == new.tags}
    return [name for name in same if not same[name]]
