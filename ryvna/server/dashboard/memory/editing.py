"""Adding and editing a memory. What the person did not touch is stored as it was, to the byte."""

import re
from typing import Any

import quart
import trio

from ....core import limits
from ....core.errors import Code, RyvnaError
from ....core.ids import new_id
from ....core.memory import changes
from ....core.memory.records import Memory, Text
from ...pages import visitor
from ...pages.context import field
from ...pages.rendering import redirect
from ..activity import who
from .browsing import memory_page, require, seen_version
from .differences import differences

_LINE_END = re.compile(r"\r\n?|\n")
_PLAIN_WORDS = {
    Code.TOO_LARGE: f"That is too long. A memory holds {limits.MEMORY_CHARACTERS:,} characters, a title of "
    f"{limits.TITLE_CHARACTERS}, and {limits.TAGS} tags of {limits.TAG_CHARACTERS} each.",
    Code.IDEMPOTENCY_CONFLICT: "This form has already saved a memory. Save again to add this one as well.",
    Code.NOT_FOUND: "That memory is no longer there. You can save what you typed as a new one.",
    Code.VERSION_CONFLICT: "This memory changed while you were editing, so your edit is not saved yet.",
}

blueprint = quart.Blueprint("memory_editing", __name__, url_prefix="/memory")


@blueprint.get("/new")
async def new(error: RyvnaError | None = None) -> quart.Response:
    visitor.caller()
    return memory_page("new", error, key=new_id("form"))


@blueprint.post("/new")
async def add() -> quart.Response:
    try:
        saved = await visitor.call("memory_save", **_arguments(_posted()), idempotency_key=field("key"))
    except RyvnaError as refusal:
        return await new(_explained(refusal))
    return redirect(f"/memory/{saved.memory_id}")


@blueprint.get("/<memory_id>/edit")
async def edit(memory_id: str) -> quart.Response:
    return await _editor(require(memory_id), {})


@blueprint.post("/<memory_id>/edit")
async def save(memory_id: str) -> quart.Response:
    version, edited = seen_version(), _posted()
    try:
        seen = visitor.read(
            lambda owner: changes.require_revision(owner, changes.require(owner, memory_id), version).text
        )
        edited = dict(edited.items() - _fields(seen).items())
        if edited:
            arguments = _arguments(edited, seen.tags)
            await visitor.call("memory_update", memory_id=memory_id, expected_version=version, **arguments)
    except RyvnaError as refusal:
        if refusal.code is Code.NOT_FOUND:
            return await new(_explained(refusal))
        memory = require(memory_id)
        stale = memory.latest.version != version
        if stale and _already_holds(memory, edited):
            return redirect(f"/memory/{memory_id}")
        return await _editor(memory, edited, _explained(refusal), stale)
    return redirect(f"/memory/{memory_id}")


async def _editor(
    memory: Memory, edited: dict[str, str], error: RyvnaError | None = None, stale: bool = False
) -> quart.Response:
    """The fields that were edited show what was typed, and the others what the memory holds now."""
    current = _fields(memory.latest.text)
    changed = None
    if stale and 0 < len(edited.get("content", "")) <= limits.MEMORY_CHARACTERS:
        changed = await trio.to_thread.run_sync(differences, current["content"], edited["content"])
    author = visitor.read(lambda owner: who(owner, memory.latest.connection_id))
    return memory_page(
        "edit", error, memory=memory, typed=current | edited, stale=stale, changed=changed, author=author
    )


def _posted() -> dict[str, str]:
    return {name: _LINE_END.sub("\n", field(name)) for name in ("title", "content", "tags")}


def _fields(text: Text) -> dict[str, str]:
    """The text as a browser sends it back untouched. A tag has a line to itself, so it may hold commas."""
    return {
        "title": _in_field(text.title or "", " "),
        "content": _in_field(text.content, "\n"),
        "tags": "\n".join(_in_field(tag, " ") for tag in text.tags),
    }


def _in_field(text: str, line_end: str) -> str:
    return _LINE_END.sub(line_end, text).replace("\0", "\N{REPLACEMENT CHARACTER}")


def _already_holds(memory: Memory, edited: dict[str, str]) -> bool:
    """True when the same form is sent a second time."""
    text = memory.latest.text
    wanted: dict[str, Any] = {"content": text.content, "title": text.title, "tags": text.tags}
    wanted |= _arguments(edited, text.tags)
    return bool(wanted["content"].strip()) and changes.text_of(**wanted) == text


def _arguments(fields: dict[str, str], known_tags: tuple[str, ...] = ()) -> dict[str, Any]:
    arguments: dict[str, Any] = dict(fields)
    if "tags" in fields:
        known = {_in_field(tag, " "): tag for tag in known_tags}
        lines = filter(None, map(str.strip, fields["tags"].split("\n")))
        arguments["tags"] = [known.get(line, line) for line in lines]
    if fields.get("content") == "":
        # An operation takes an empty argument for one left out, and would not call it blank.
        arguments["content"] = " "
    return arguments


def _explained(refusal: RyvnaError) -> RyvnaError:
    if refusal.code.status in (401, 403):
        raise refusal
    return RyvnaError(refusal.code, _PLAIN_WORDS[refusal.code]) if refusal.code in _PLAIN_WORDS else refusal
