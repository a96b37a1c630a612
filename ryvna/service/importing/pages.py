"""Markdown, a memory a file: Obsidian, basic-memory and Claude Code."""

import json
import re
from collections import Counter
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import yaml
from msgspec.structs import replace

from .fields import date_keys, fields_of, first_key, note, plain_key, tags, text
from .found import Found, Problem, Skipped

_MAX_FRONT_CHARACTERS = 2**16
_MAX_DEPTH = 20
_MAX_ALIASES = 8
_FRONT = re.compile(r"(\s*---[ \t]*\n)(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# What people and assistants write, but YAML would refuse or drop as a comment.
_PROSE = re.compile(r"^((?:title|name|description): +)(?![\"'|> ])(?=[`@*]|.*(?:: | #\S))(.*)", re.I | re.M)
_HASH_TAGS = re.compile(r"^(tags?: +)(#\w.*)", re.I | re.M)
_TAG_LIST = re.compile(r"^tags?:.*(?:\n[ \t-].*)*", re.I | re.M)
_HASH = re.compile(r"([-\[,] ?)#(?=\w)")
# A key with all the lines of its value, or a comment.
_ENTRY = re.compile(r"^(?=[^\s-]|-\S)", re.M)
_EMPTY_ENTRY = re.compile(r"[\w -]+:\s*+(~|null|\[\]|\"\"|'')?\s*")


def read(name: str, page: str, modified: datetime | None) -> Found:
    match = _FRONT.match(page)
    line = match[1].count("\n") if match else 1
    try:
        front = _load(match[2]) if match else None
        if match and isinstance(front, dict):
            return _found(name, front, match[2], page[match.end() :], modified)
        # Text between two rules is not front matter.
        return _found(name, {}, "", page, modified)
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.context_mark or error.problem_mark):
            line += mark.line + 1
        cause = getattr(error, "problem", "it has a control character")
        return Problem(f"{name}:{line}", f"The front matter is not valid YAML: {cause}.")
    except UnicodeError:
        return Problem(name, "The text is not valid UTF-8. Save the file as UTF-8.")
    except ValueError as error:
        return Problem(f"{name}:{line}" if match else name, str(error))


def _found(name: str, front: Any, written: str, body: str, modified: datetime | None) -> Found:
    top = fields_of(front)
    merged = fields_of(top.get("metadata")) | top
    fields = {key: value for key, value in merged.items() if value not in ("", "~", "null")}
    description = text(fields.get("description"), "description")
    title_key, tags_key = first_key(fields, "title", "name"), first_key(fields, "tags", "tag")
    taken = {"description", "type", title_key, tags_key, *date_keys(fields)}
    if (nested := fields_of(top.get("metadata"))) and nested.keys() <= taken - top.keys():
        taken.add("metadata")
    # Only blank lines go, since the first line's indent may make it code.
    body = re.sub(r"\A\s*\n", "", body.rstrip())
    content = "\n\n".join(filter(None, (description, body, _without(taken, written)))) or written.strip()
    if not content:
        return Skipped(name)
    title = text(fields.get(title_key), "title") or PurePosixPath(name).stem
    labels = tags(fields.get(tags_key))
    # basic-memory gives every page the type "note".
    labels += [kind for kind in tags(fields.get("type")) if kind != "note"]
    found = note(name, content, title, labels, fields)
    return found if found.created_at else replace(found, created_at=modified, updated_at=modified)


def _without(taken: set[str], written: str) -> str:
    """The rest of the front matter, as it was written. Of a repeated key, the loader took only the last."""
    entries = [each for each in _ENTRY.split(written) if not _EMPTY_ENTRY.fullmatch(each)]
    keys = [plain_key(each.partition(":")[0]) if each[:1].isalnum() else "" for each in entries]
    counts = Counter(keys)
    rest = (each for each, key in zip(entries, keys, strict=True) if key not in taken or counts[key] > 1)
    return "".join(rest).rstrip().lstrip("\n")


def _load(front: str) -> Any:
    """Every value stays text, so no tag builds an object and `no` is not False."""
    if len(front) > _MAX_FRONT_CHARACTERS:
        raise ValueError(f"The front matter is over {_MAX_FRONT_CHARACTERS:,} characters.")
    for pattern in (_PROSE, _HASH_TAGS):
        front = pattern.sub(lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), front)
    front = _TAG_LIST.sub(lambda block: _HASH.sub(r"\1", block[0]), front)
    _check_shape(front)
    return yaml.load(front, yaml.CBaseLoader) if front.strip() else {}


def _check_shape(front: str) -> None:
    """The loader recurses in C, and each alias can multiply what it points to."""
    depth = aliases = 0
    for event in yaml.parse(front, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _MAX_DEPTH or aliases > _MAX_ALIASES:
            raise ValueError("The front matter is nested too deeply or has too many aliases.")
