from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Annotated, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from ryvna_storage import Key

from .. import limits
from ..calls.arguments import DEFAULT_LIMIT, Arguments, Cursor, Id, IdempotencyKey, Limit, Version
from ..calls.call import Call, Runtime
from ..calls.operation import operation
from ..calls.paging import Page, paginate
from ..errors import invalid
from ..identity.records import CONNECTIONS
from ..search import finding
from ..search.filters import Filter
from . import changes
from .records import REVISIONS, Revision

Content = Annotated[str, Meta(min_length=1, max_length=limits.MEMORY_CHARACTERS)]
Title = Annotated[str, Meta(max_length=limits.TITLE_CHARACTERS)]
Tags = Annotated[list[Annotated[str, Meta(max_length=limits.TAG_CHARACTERS)]], Meta(max_length=limits.TAGS)]
Query = Annotated[str, Meta(max_length=1000)]
Moment = Annotated[str, Meta(min_length=1)]


class Saved(Struct):
    memory_id: str
    version: int
    replayed: bool = False
    current_version: int | UnsetType | None = UNSET


class Deleted(Struct):
    memory_id: str
    replayed: bool = False
    current_version: int | UnsetType | None = UNSET


class Author(Struct):
    connection_id: str
    label: str


Changed = TypeVar("Changed", Saved, Deleted)


def _with_current_version(call: Call, result: Changed) -> Changed:
    memory = changes.find(call, result.memory_id)
    return msgspec.structs.replace(result, current_version=memory.latest.version if memory else None)


def _author(call: Call, revision: Revision) -> Author:
    connection = CONNECTIONS.require(call.tx, (call.account.id, revision.connection_id))
    return Author(connection.id, connection.label)


class SaveArguments(Arguments, frozen=True):
    content: Content
    title: Title | None = None
    tags: Tags | None = None
    idempotency_key: IdempotencyKey | None = None


@operation("POST /memories", "memory:write", on_replay=_with_current_version)
def memory_save(call: Call, args: SaveArguments) -> Saved:
    """Save a lasting fact, preference or decision for all the user's assistants, or what they ask you to
    remember. One topic each, clear on its own. Search first: update rather than repeat.
    """
    memory = changes.create(call, changes.text_of(args.content, args.title, args.tags or ()))
    return Saved(memory.id, memory.latest.version)


class SearchArguments(Arguments, frozen=True):
    query: Query = ""
    tags: Tags | None = None
    since: Moment | None = None
    until: Moment | None = None
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | None = None


class Found(Page):
    results: list[finding.Hit]


def _is_slow(call: Call, args: SearchArguments) -> bool:
    return finding.is_slow(call.tx, call.account.id, args.query, len(args.tags or ()), call.runtime.meaning)


def _reading_the_query(runtime: Runtime, args: SearchArguments) -> Callable[[], object] | None:
    meaning = runtime.meaning
    return partial(meaning.encoder.read, args.query) if meaning and finding.has_words(args.query) else None


@operation("GET /memories", "memory:read", slow_if=_is_slow, warm_up=_reading_the_query)
def memory_search(call: Call, args: SearchArguments) -> Found:
    """Search the memory shared by the user's assistants. Use before answering about the user, their projects
    or past decisions. Best match first; no query: newest first. Results have all the tags, and last changed
    within since/until (ISO date or time).
    """
    within = Filter.parse(args.tags or (), args.since, args.until)
    search = finding.Search(call.tx, call.account.id, args.query, within, call.runtime.meaning)

    def rows(after: Key) -> Iterator[tuple[Key, finding.Hit]]:
        # One more than fits shows whether there is a next page.
        return search.hits(after, args.limit + 1)

    return Found(*paginate(call, args, f"memory_search {within} {args.query}", rows))


class GetArguments(Arguments, frozen=True):
    memory_id: Id


class Whole(Struct):
    memory_id: str
    version: int
    title: str | None
    tags: tuple[str, ...]
    created_at: datetime
    updated_at: datetime
    updated_by: Author
    content: str


@operation("GET /memories/{memory_id}", "memory:read")
def memory_get(call: Call, args: GetArguments) -> Whole:
    """Read a whole memory, such as a search result marked truncated."""
    memory = changes.require(call, args.memory_id)
    latest, text = memory.latest, memory.latest.text
    author = _author(call, latest)
    return Whole(
        memory.id, latest.version, text.title, text.tags, memory.created_at, latest.at, author, text.content
    )


class UpdateArguments(Arguments, frozen=True):
    memory_id: Id
    expected_version: Version
    content: Content | None = None
    title: Title | None = None
    tags: Tags | None = None
    idempotency_key: IdempotencyKey | None = None


@operation("PATCH /memories/{memory_id}", "memory:write", on_replay=_with_current_version)
def memory_update(call: Call, args: UpdateArguments) -> Saved:
    """Correct a memory, at the version you read. Each field given replaces the old one whole."""
    if args.content is None and args.title is None and args.tags is None:
        raise invalid("There is nothing to change. Give content, title or tags.")
    memory = changes.require(call, args.memory_id, args.expected_version)
    old = memory.latest.text
    text = changes.text_of(
        old.content if args.content is None else args.content,
        old.title if args.title is None else args.title,
        old.tags if args.tags is None else args.tags,
    )
    return Saved(memory.id, changes.revise(call, memory, text).latest.version)


class DeleteArguments(Arguments, frozen=True):
    memory_id: Id
    expected_version: Version
    idempotency_key: IdempotencyKey | None = None


@operation("DELETE /memories/{memory_id}", "memory:write", destructive=True, on_replay=_with_current_version)
def memory_delete(call: Call, args: DeleteArguments) -> Deleted:
    """Move a memory to the trash, at the version you read. Only the user can restore it."""
    memory = changes.require(call, args.memory_id, args.expected_version)
    changes.move_to_trash(call, memory)
    return Deleted(memory.id)


class HistoryArguments(Arguments, frozen=True):
    memory_id: Id
    revision: Version | None = None
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | None = None


class Change(Struct):
    revision: int
    author: Author
    created_at: datetime
    title: str | UnsetType | None = UNSET
    tags: tuple[str, ...] | UnsetType = UNSET
    content: str | UnsetType = UNSET


class History(Page):
    revisions: list[Change]


@operation("GET /memories/{memory_id}/history", "memory:read")
def memory_history(call: Call, args: HistoryArguments) -> History:
    """List who changed a memory and when, newest first. Give revision to read that one's text."""
    memory = changes.require(call, args.memory_id)
    if args.revision is not None:
        one = changes.require_revision(call, memory, args.revision)
        change = Change(
            one.version, _author(call, one), one.at, one.text.title, one.text.tags, one.text.content
        )
        return History(False, None, [change])

    def rows(after: Key) -> Iterator[tuple[Key, Change]]:
        for revision in REVISIONS.scan(call.tx, (call.account.id, memory.id), after, reverse=True):
            yield (revision.version,), Change(revision.version, _author(call, revision), revision.at)

    return History(*paginate(call, args, f"memory_history {memory.id}", rows))
