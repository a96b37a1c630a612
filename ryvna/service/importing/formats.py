"""Other tools' memories, recognised by content."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ...core.errors import RyvnaError, invalid
from . import memory_servers, pages
from .found import Found, Problem, Skipped
from .sources import Source, open_text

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


def read(source: Source, exports: tuple[str, ...] = ()) -> Iterator[Found]:
    """`exports` are the folders of Ryvna's own. Read as notes, their history and trash would come to life."""
    for root in exports:
        yield Problem(root, "This is an export of Ryvna. Import that folder by itself.")
    alone = len(source.names) == 1
    for name in source.names if alone else candidates(source, exports):
        try:
            yield from _read_file(source, name, alone)
        except RyvnaError as error:
            yield Problem(name, error.message)


def candidates(source: Source, exports: tuple[str, ...]) -> Iterator[str]:
    """Leaves out attachments, hidden files, and Claude Code's plugins, commands and transcripts."""
    names = [name for name in source.names if not name.startswith(exports)]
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
    with open_text(source, name) as file:
        if (size := source.size(name)) > MAX_FILE_BYTES:
            raise invalid(f"The file is over {MAX_FILE_BYTES // 2**20} MiB. Split it, and import the parts.")
        text = file.read(size)
    if "\0" in text[:1024]:
        raise invalid("The file is UTF-16, or is not text. Save it as UTF-8.")
    return text
