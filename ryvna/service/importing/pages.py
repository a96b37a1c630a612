"""Markdown, a memory a file: Obsidian, basic-memory and Claude Code."""

import json
import re
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import yaml
from msgspec.structs import replace

from .fields import fields_of, note, tags, text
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


def read(name: str, page: str, modified: datetime | None) -> Found:
    match = _FRONT.match(page)
    line = match[1].count("\n") if match else 1
    try:
        front = _load(match[2]) if match else None
        # Text between two rules is not front matter.
        body = page[match.end() :] if match and isinstance(front, dict) else page
        return _found(name, front, body, modified)
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.context_mark or error.problem_mark):
            line += mark.line + 1
        cause = getattr(error, "problem", "it has a control character")
        return Problem(f"{name}:{line}", f"The front matter is not valid YAML: {cause}.")
    except UnicodeError:
        return Problem(name, "The text is not valid UTF-8. Save the file as UTF-8.")
    except ValueError as error:
        return Problem(f"{name}:{line}" if match else name, str(error))


def _found(name: str, front: Any, body: str, modified: datetime | None) -> Found:
    top = fields_of(front)
    merged = fields_of(top.get("metadata")) | top
    fields = {key: value for key, value in merged.items() if value not in ("", "~", "null")}
    description = text(fields.get("description"), "description")
    # Only blank lines go, since the first line's indent may make it code.
    body = re.sub(r"\A\s*\n", "", body.rstrip())
    if not (content := "\n\n".join(filter(None, (description, body)))):
        return Skipped(name)
    title = text(fields.get("title") or fields.get("name"), "title") or PurePosixPath(name).stem
    labels = tags(fields.get("tags") or fields.get("tag"))
    # basic-memory gives every page the type "note".
    labels += [kind for kind in tags(fields.get("type")) if kind != "note"]
    found = note(name, content, title, labels, fields)
    return found if found.created_at else replace(found, created_at=modified, updated_at=modified)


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
