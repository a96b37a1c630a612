"""Memory: searching, reading and deleting, and the trash."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import quart
import trio

from ryvna_storage import Key

from ....core.calls.call import Call
from ....core.errors import Code, RyvnaError, invalid, not_found
from ....core.memory import changes
from ....core.memory import owner as owners
from ....core.memory.records import Memory, Text
from ...pages import visitor
from ...pages.context import field, site
from ...pages.rendering import page, redirect
from .. import pager
from ..activity import who

PAGE_ROWS = 20

blueprint = quart.Blueprint("memory", __name__, url_prefix="/memory")


@blueprint.get("")
async def search() -> quart.Response:
    asked = quart.request.args
    query, tags = asked.get("q", "").strip(), list(dict.fromkeys(filter(str.strip, asked.getlist("tag"))))
    found, error = None, None
    try:
        found = await visitor.call(
            "memory_search", query=query, tags=tags, limit=PAGE_ROWS, cursor=asked.get("cursor")
        )
    except RyvnaError as refusal:
        if refusal.code is Code.INVALID_CURSOR:
            return redirect(search_url(query, tags))
        if refusal.code is not Code.TOO_LARGE:
            raise
        error = RyvnaError(refusal.code, "That search is too long. Use fewer words or tags.")
    return memory_page("search", error, found=found, query=query, tags=tags, deleted="deleted" in asked)


@blueprint.get("/<memory_id>")
async def show(memory_id: str, error: RyvnaError | None = None) -> quart.Response:
    memory = require(memory_id)
    author = visitor.read(lambda owner: who(owner, memory.latest.connection_id))
    return memory_page("show", error, memory=memory, author=author)


@blueprint.post("/<memory_id>/delete")
async def delete(memory_id: str) -> quart.Response:
    try:
        await visitor.call("memory_delete", memory_id=memory_id, expected_version=seen_version())
    except RyvnaError as refusal:
        if refusal.code is Code.VERSION_CONFLICT:
            message = "This memory has changed since you opened it, so it was kept. Here it is as it is now."
            return await show(memory_id, RyvnaError(refusal.code, message))
        if refusal.code is not Code.NOT_FOUND:
            raise
        if not visitor.read(lambda owner: changes.serial_of(owner, memory_id)):
            raise _no_such_memory() from None
    return redirect("/memory?deleted")


@blueprint.get("/trash")
async def trash() -> quart.Response:
    def rows(owner: Call, after: tuple[Any, ...]) -> Iterator[tuple[Key, object]]:
        for each in owners.list_trash(owner, *after):
            yield (each.memory.serial,), (each, who(owner, each.connection_id))

    found, cursor = visitor.read(lambda owner: pager.take(owner, rows, PAGE_ROWS))
    newest = visitor.read(lambda owner: next(owners.list_trash(owner), None))
    return memory_page("trash", rows=found, cursor=cursor, newest=newest)


@blueprint.post("/trash/<memory_id>/restore")
async def restore(memory_id: str) -> quart.Response:
    await visitor.write(
        lambda owner: changes.find(owner, memory_id) or owners.restore_from_trash(owner, memory_id)
    )
    return redirect(f"/memory/{memory_id}")


@blueprint.post("/trash/empty")
async def empty_trash() -> quart.Response:
    """Erases what the page knew of, and not what an assistant has deleted since."""
    deleted_by = _moment(field("deleted_by"))

    def step(owner: Call) -> bool:
        return owners.empty_trash_step(owner, deleted_by)

    # It goes on if the browser leaves, and counts as one call however many steps it takes.
    with trio.CancelScope(shield=True):
        more = await visitor.write(step)
        while more and not site().service.closing:
            more = await site().pipeline.write(visitor.caller(), step)
    return redirect("/memory/trash")


def memory_page(name: str, error: RyvnaError | None = None, **values: Any) -> quart.Response:
    return page(f"memory/{name}.html", error, search_url=search_url, headline=headline, **values)


def require(memory_id: str) -> Memory:
    memory = visitor.read(lambda owner: changes.find(owner, memory_id))
    if memory is None:
        raise _no_such_memory()
    return memory


def seen_version() -> int:
    """The version that the posted form was made from."""
    version = field("version")
    if not (version.isdecimal() and len(version) < 10):
        raise _incomplete()
    return int(version)


def search_url(query: str, tags: Iterable[str], cursor: str | None = None) -> str:
    pairs = [("q", query), *(("tag", tag) for tag in tags), ("cursor", cursor)]
    return f"/memory?{urlencode([pair for pair in pairs if pair[1]])}".removesuffix("?")


def headline(text: Text) -> str:
    """The title, or else how the content begins."""
    start = text.content.lstrip().splitlines()[0]
    return text.title or (start if len(start) <= 60 else f"{start[:60].rstrip()}…")


def _moment(written: str) -> datetime:
    try:
        return datetime.strptime(written, "%Y-%m-%dT%H:%M:%S.%f%z")
    except ValueError:
        raise _incomplete() from None


def _incomplete() -> RyvnaError:
    return invalid("The form was incomplete. Reload the page and try again.")


def _no_such_memory() -> RyvnaError:
    return not_found("memory", "If it was deleted, look in the trash.")
