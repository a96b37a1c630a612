"""Reading Ryvna's own export, which is trusted no more than a tool's arguments."""

import codecs
import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from ...core.errors import RyvnaError, invalid
from ...core.export import FORMAT
from ...core.files.content_types import is_textual
from ...core.importing.files import Listed
from ...core.importing.fitting import past
from ...core.importing.memories import Incoming
from ...core.limits import REQUEST_BYTES
from ...core.memory.changes import text_of
from ...core.memory.operations import Content, Tags, Title
from .found import Problem
from .sources import Source, open_text

T = TypeVar("T")

_MANIFEST = "ryvna.json"
_NOT_IMPORTED = re.compile(
    r"ryvna\.json|(connections|contacts|notices|activity|messages/(direct|contacts))\.jsonl|(.*/)?\.[^/]*"
)
_PAGE = re.compile(r"(mem_[0-9a-f]{20})\.md$")
_UNLISTED = "The export does not list this file. Take it out, and import or upload it by itself."
_PIECE_BYTES = 512 * 1024
# A memory is added in one transaction, with all its revisions.
_HISTORY_CHARACTERS = 64_000_000


class _Manifest(msgspec.Struct):
    ryvna_export: int


class _Revision(msgspec.Struct):
    memory_id: Annotated[str, Meta(pattern=r"^mem_[0-9a-f]{20}$(?!\n)")]
    version: int
    at: datetime
    content: Content
    title: Title | None = None
    tags: Tags = []
    memory_created_at: datetime | None = None


class ExportedFile(msgspec.Struct, frozen=True):
    where: str
    versions: list[Listed]


def exports_in(source: Source) -> tuple[str, ...]:
    """Their folders. One may have been unpacked, and packed again inside a folder."""
    roots: tuple[str, ...] = ()
    # Outermost first, since an export may hold a file of that name.
    for name in sorted((name for name in source.names if name.rpartition("/")[2] == _MANIFEST), key=len):
        if name.startswith(roots):
            continue
        try:
            with open_text(source, name) as file:
                manifest = msgspec.json.decode(file.read(16 * REQUEST_BYTES), type=_Manifest)
        except (ValueError, RecursionError):
            continue
        if manifest.ryvna_export > FORMAT:
            raise invalid("This export is from a newer release of Ryvna. Upgrade, then import it.")
        roots += (name.removesuffix(_MANIFEST),)
    return roots


class OwnExport:
    def __init__(self, source: Source, root: str) -> None:
        self._source, self._root = source, root
        self._names = {_composed(name): name for name in source.names}
        self._unlisted = {name for name in self._names if name.startswith(_composed(root))}

    def read(self, now: datetime) -> Iterator[Incoming | ExportedFile | Problem]:
        yield from self._memories(now)
        problems: list[Problem] = []
        for _, rows in groupby(self._rows("files.jsonl", Listed, problems), lambda row: row.file_id):
            versions = list(rows)
            self._unlisted.difference_update(_composed(self._root + each.path) for each in versions)
            where = self._root + versions[-1].path
            if [each.number for each in versions] == list(range(1, len(versions) + 1)):
                yield ExportedFile(where, versions)
            else:
                yield Problem(where, "Some of its versions are missing.")
        yield from problems
        for name in sorted(self._unlisted):
            if not _NOT_IMPORTED.fullmatch(name, len(_composed(self._root))):
                yield Problem(name, _UNLISTED)

    def copy(self, listed: Listed, write: Callable[[bytes], object]) -> bool:
        """Hand over a version's bytes, and raise unless they are the listed ones. Returns if they are text."""
        name = self._names.get(_composed(self._root + listed.path))
        if name is None or self._source.size(name) != listed.size:
            raise invalid(f"Its version {listed.number} is missing, or is not of the listed size.")
        hashed, decoder = hashlib.sha256(), codecs.getincrementaldecoder("utf-8")()
        is_text = is_textual(listed.content_type) if listed.is_text is None else listed.is_text
        left = listed.size
        with self._source.open(name) as file:
            while piece := file.read(min(left, _PIECE_BYTES)):
                left -= len(piece)
                write(piece)
                hashed.update(piece)
                try:
                    if is_text:
                        decoder.decode(piece, not left)
                except UnicodeDecodeError:
                    is_text = False
        if left or hashed.hexdigest() != listed.sha256:
            raise invalid(f"Its version {listed.number} does not have the listed SHA-256.")
        return is_text

    def _memories(self, now: datetime) -> Iterator[Incoming | Problem]:
        live, trash = self._pages("memories/"), self._pages("trash/memories/")
        problems: list[Problem] = []
        revisions = self._rows("revisions.jsonl", _Revision, problems)
        for memory_id, rows in groupby(revisions, lambda row: row.memory_id):
            page = live.pop(memory_id, None) or trash.get(memory_id)
            try:
                yield _memory(rows, trash.pop(memory_id, None) is not None, now)
            except RyvnaError as refusal:
                yield Problem(page or memory_id, refusal.message)
        yield from problems
        for page in (live | trash).values():
            yield Problem(page, "None of its revisions could be read from revisions.jsonl.")

    def _pages(self, folder: str) -> dict[str, str]:
        """Each page's name ends with its memory's id."""
        start = self._root + folder
        names = (name for name in self._source.names if name.startswith(start))
        pages = {match[1]: name for name in names if (match := _PAGE.search(name))}
        self._unlisted.difference_update(map(_composed, pages.values()))
        return pages

    def _rows(self, name: str, kind: type[T], problems: list[Problem]) -> Iterator[T]:
        name, decode = self._root + name, msgspec.json.Decoder(kind).decode
        if _composed(name) not in self._names:
            raise invalid(f"This export is incomplete: it has no {name}.")
        self._unlisted.discard(_composed(name))
        with open_text(self._source, name) as file:
            for number, line in enumerate(iter(partial(file.readline, REQUEST_BYTES), ""), 1):
                if len(line) == REQUEST_BYTES:
                    raise invalid(f"{name}:{number} is longer than any line of an export.")
                try:
                    if line.strip():
                        yield decode(line)
                except (ValueError, RecursionError) as error:
                    problems.append(Problem(f"{name}:{number}", f"{error}."))


def _composed(name: str) -> str:
    """A Mac that unpacks a ZIP and packs it again splits each accent from its letter."""
    return unicodedata.normalize("NFC", name)


def _memory(rows: Iterator[_Revision], trashed: bool, now: datetime) -> Incoming:
    revisions, characters = [], 0
    for version, row in enumerate(rows, 1):
        if row.version != version:
            raise invalid(f"Its revision {version} is missing.")
        if (characters := characters + len(row.content)) > _HISTORY_CHARACTERS:
            raise invalid(f"Its revisions hold over {_HISTORY_CHARACTERS:,} characters.")
        if version == 1:
            created_at = past(row.memory_created_at or row.at, now)
        revisions.append((text_of(row.content, row.title, row.tags), past(row.at, now)))
    return Incoming(created_at, revisions, row.memory_id, trashed)
