"""The whole check of one snapshot, and the whole rebuilding."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ryvna_storage.store import META

from ..catalog import SCHEMA
from ..files.records import VERSIONS
from ..files.uploads import UPLOADS
from . import naming
from .derivation import Derivation
from .derived import DERIVATIONS
from .naming import Problem
from .needs import NEEDS
from .view import View
from .words import Words

T = TypeVar("T")
# A step's name, and how much of how much is done.
Progress = Callable[[str, int, int], None]

PARTS: Sequence[Derivation | Words] = (*DERIVATIONS, Words())


class Blob(NamedTuple):
    name: str
    size: int
    sha256: str
    # The record that counts on it.
    table: str
    key: bytes


def problems(view: View, show: Progress) -> Iterator[Problem]:
    incomplete: set[str] = set()
    yield from _of_the_store_itself(view)
    for table in shown(SCHEMA.tables, "Checking records", show):
        for key, record in view.rows(table):
            if record is None:
                yield naming.problem(view, table.name, key, "is damaged", table.name in naming.DERIVED)
    for part in shown(PARTS, "Checking indexes and quotas", show):
        yield from part.differences(view, incomplete)
    for need in shown(NEEDS, "Looking for lost records", show):
        if need.through is None or need.through.name not in incomplete:
            yield from need.unmet(view)


def _of_the_store_itself(view: View) -> Iterator[Problem]:
    """A table whose name is damaged is made again, empty, when the store is opened."""
    for key in view.tx.raw.cursor().iternext(values=False):
        if (name := key.decode(errors="replace")) not in view.tx.databases:
            yield Problem(f"The store has an unknown table, {name!r}. It may be one whose name is damaged.")
    if any(number is None for _, number in view.rows(META)):
        yield Problem("One of the store's notes about itself is damaged.", table=META.name)


def blobs(view: View) -> Iterator[Blob]:
    """Any other is on its way in or out, or was left by a crash."""
    for key, version in view.rows(VERSIONS):
        if version and version.blob:
            yield Blob(version.blob, version.size, version.sha256, VERSIONS.name, key)
    for key, upload in view.rows(UPLOADS):
        if upload and upload.content and upload.status == "uploaded":
            yield Blob(upload.id, upload.size, upload.content.sha256, UPLOADS.name, key)


def needs_rebuilding(view: View, part: Derivation | Words) -> bool:
    tables = (table for table in SCHEMA.tables if table.name in part.names and table.name in naming.DERIVED)
    return any(record is None for table in tables for _, record in view.rows(table)) or any(
        part.differences(view, set())
    )


def shown(items: Sequence[T], step: str, show: Progress) -> Iterator[T]:
    for done, item in enumerate(items):
        show(step, done, len(items))
        yield item
