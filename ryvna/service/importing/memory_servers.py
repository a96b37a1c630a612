"""The JSON of the reference memory server, mcp-memory-service, mem0 and OpenMemory."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from .fields import Fields, fields_of, note, tags, text
from .found import Found, Problem, Skipped
from .json_records import Broken, Record, records

# "content" alone is in too much else, such as the transcripts beside Claude Code's memory.
_BESIDE_CONTENT = frozenset(("tags", "memorytype", "contenthash", "createdat", "state"))


def recognises(document: str) -> bool:
    """Whether any of the first records is a memory, or there is only an empty list of them."""
    first = list(islice(records(document), 200))
    return not first or any(map(_is_memory, first))


def read(name: str, document: str) -> Iterator[Found]:
    categories = cache(lambda: _categories(document))
    for record in records(document):
        where = f"{name}:{record.line}"
        if isinstance(record.value, Broken):
            yield Problem(where, str(record.value))
            continue
        try:
            yield _found(where, fields_of(record.value), categories)
        except ValueError as error:
            yield Problem(where, str(error))


def _is_memory(record: Record) -> bool:
    fields = fields_of(record.value)
    return (
        record.within == "memories"
        or isinstance(fields.get("memory"), str)
        or _is_entity(fields)
        or "relationtype" in fields
        or ("content" in fields and not _BESIDE_CONTENT.isdisjoint(fields))
    )


def _is_entity(fields: Fields) -> bool:
    return "observations" in fields or "entitytype" in fields


def _found(where: str, fields: Fields, categories: Callable[[], dict[str, str]]) -> Found:
    if "content" in fields or "memory" in fields:
        return _memory(where, fields, categories)
    if _is_entity(fields) or fields.get("type") == "entity":
        return _entity(where, fields)
    if "relationtype" in fields or fields.get("type") == "relation":
        return _relation(where, fields, "from", "relationType", "to")
    if "relationship" in fields:
        # mem0's graph, which calls the far end by either name.
        return _relation(
            where, fields, "source", "relationship", "target" if "target" in fields else "destination"
        )
    raise ValueError('The record has no "content" or "memory", and is not an entity or a relation.')


def _memory(where: str, fields: Fields, categories: Callable[[], dict[str, str]]) -> Found:
    if text(fields.get("state"), "state").lower() == "deleted":
        return Skipped(where)
    content = _required(fields, "content" if "content" in fields else "memory")
    metadata = fields_of(fields.get("metadata"))
    labels = [
        *tags(fields.get("tags") or metadata.get("tags")),
        *tags(fields.get("categories") or metadata.get("category")),
        *(categories().get(each, "") for each in tags(fields.get("categoryids"))),
        text(fields.get("memorytype"), "memory_type"),
    ]
    return note(where, content, text(fields.get("title"), "title"), labels, fields)


def _entity(where: str, fields: Fields) -> Found:
    name, kind = _required(fields, "name"), text(fields.get("entitytype"), "entityType")
    observations = fields.get("observations")
    lines = [
        text(each, "observation")
        for each in (observations if isinstance(observations, list) else [observations])
    ]
    content = "\n".join(filter(None, lines)) or name
    return note(where, content, name, [kind, *tags(fields.get("tags"))], fields)


def _relation(where: str, fields: Fields, *parts: str) -> Found:
    return note(where, " ".join(_required(fields, part) for part in parts), "", ["relation"], fields)


def _required(fields: Fields, key: str) -> str:
    if value := text(fields.get(key.lower()), f'"{key}"'):
        return value
    raise ValueError(f'The record has no "{key}".')


def _categories(document: str) -> dict[str, str]:
    """OpenMemory names them in a list of their own, which may come after the memories."""
    rows = (fields_of(record.value) for record in records(document, frozenset(["categories"])))
    return {str(row.get("id")): row["name"] for row in rows if isinstance(row.get("name"), str)}
