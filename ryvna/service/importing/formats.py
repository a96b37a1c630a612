"""Other tools' memories, recognised by content."""

import codecs
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ...core.errors import RyvnaError, invalid
from . import memory_servers, pages
from .found import Found, Problem, Skipped
from .sources import Source

# A file is read into memory whole.
MAX_FILE_BYTES = 128 * 2**20

_PAGES = (".md", ".markdown", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
_OPENS_AS_JSON = re.compile(r'[\s\[]*\{\s*"')
_OPENS_AS_PAGE = re.compile(r"\s*(---|#+ )")
# Claude Code names a project's folder after its path, as in "-home-me-app" or "C--app".
_CLAUDE_HOME = re.compile(r"(.*?\.claude/)|(|.*/)projects/(?:[A-Za-z]-)?-[^/]*/memory/")
_CLAUDE_MEMORY = re.compile(
    r"(claude[^/]*|rules/.*|(projects/[^/]+/|agent-)?memory[^/]*(/.*)?)", re.IGNORECASE
)
_UNKNOWN = "This is not a format that Ryvna imports: Markdown, or the JSON of a memory server."


def read(source: Source) -> Iterator[Found]:
    alone = len(source.names) == 1
    for name in source.names if alone else _candidates(source.names):
        try:
            yield from _read_file(source, name, alone)
        except RyvnaError as error:
            yield Problem(name, error.message)


def _candidates(names: list[str]) -> Iterator[str]:
    """Leaves out attachments, hidden files, and Claude Code's plugins, commands and transcripts."""
    homes = {match[1] or match[2] for name in names if (match := _CLAUDE_HOME.match(name))}
    for name in names:
        folders = (name[: slash.end()] for slash in re.finditer("^|/", name)) if homes else ()
        home = next((folder for folder in folders if folder in homes), None)
        if home is not None and not _CLAUDE_MEMORY.fullmatch(name, len(home)):
            continue
        if name.lower().endswith(_PAGES + _JSON) and not name.rpartition("/")[2].startswith("."):
            yield name


def _read_file(source: Source, name: str, alone: bool) -> Iterator[Found]:
    path = PurePosixPath(name.lower())
    text = _text(source, name)
    is_json = path.suffix in _JSON
    if not text or text.isspace():
        yield Problem(name, "The file is empty.") if alone else Skipped(name)
    elif (is_json or _OPENS_AS_JSON.match(text)) and memory_servers.recognises(text):
        yield from memory_servers.read(name, text)
    elif is_json and (alone or "mem" in path.stem):
        # Meant as memories, so say what is wrong with each record.
        yield from memory_servers.read(name, text)
    elif path.suffix in ("", *_PAGES) or _OPENS_AS_PAGE.match(text):
        yield pages.read(name, text, source.modified(name))
    else:
        yield Problem(name, _UNKNOWN) if alone else Skipped(name)


def _text(source: Source, name: str) -> str:
    """Bytes that are not UTF-8 are kept as they are, so that they spoil only their own record."""
    with source.open(name) as file:
        if (size := source.size(name)) > MAX_FILE_BYTES:
            raise invalid(f"The file is over {MAX_FILE_BYTES // 2**20} MiB. Split it, and import the parts.")
        data = file.read(size)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:1024]:
        raise invalid("The file is UTF-16, or is not text. Save it as UTF-8.")
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
