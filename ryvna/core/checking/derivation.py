"""A table whose entries follow from other records. One description serves to check it and to rebuild it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ryvna_storage import Key
from ryvna_storage.table import pack

from . import naming
from .naming import Problem
from .view import UNREADABLE, AnyTable, View, first_part

# Given a record and its packed key, the entries that must be there for it.
Entries = Callable[[View, bytes, Any], Iterable[tuple[Key, Any]]]


@dataclass(frozen=True)
class Derivation:
    table: AnyTable
    sources: Mapping[AnyTable, Entries]
    # Whether an entry may be there without being required. It is given None for one that is damaged.
    spare: Callable[[View, bytes, Any], bool] = lambda view, key, entry: False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.table.name,)

    def differences(self, view: View, incomplete: set[str]) -> Iterator[Problem]:
        """Adds the table to `incomplete` if it lacks something. Damaged entries are named elsewhere."""
        # Each required entry is looked up, so any more than these belong to nothing.
        present: Counter[str | None] = Counter()
        name, all_read = self.table.name, True
        for required in self._required(view):
            if required is None:
                all_read = False
                continue
            source, source_key, key, entry = required
            found = view.get(self.table, *key)
            if found is not None and not self.spare(view, pack(key), entry):
                present[view.owners.get(str(key[0]))] += 1
            if found != entry:
                incomplete.add(name)
                if source is self.table:
                    yield naming.problem(view, name, source_key, "has a wrong count", True)
                elif found is not None or not self.table.holds(view.tx, key):
                    complaint = f"is missing or wrong in the {naming.DERIVED[name]}"
                    yield replace(naming.problem(view, source.name, source_key, complaint, True), table=name)
        if all_read:
            stored = (key for key, entry in self._accountable(view) if entry is not None)
            for owner, count in (
                Counter(view.owners.get(first_part(key)) for key in stored) - present
            ).items():
                yield naming.about(view, owner, name, f"has entries that belong to nothing: {count:,}", True)

    def rebuild(self, view: View) -> None:
        """The entries of a source that cannot be read look like strays. So while there is one, none is removed."""
        if any(entry is None for _, entry in view.rows(self.table)):
            self._lay_out_afresh(view)
        kept, all_read = set(), True
        for required in self._required(view):
            if required is None:
                all_read = False
                continue
            _, _, key, entry = required
            kept.add(pack(key))
            if view.get(self.table, *key) != entry:
                self.table.put(view.tx, key, entry)
        if all_read:
            for stray in [packed for packed, _ in self._accountable(view) if packed not in kept]:
                self.table.delete_packed(view.tx, stray)

    def _lay_out_afresh(self, view: View) -> None:
        """What is damaged may be an entry's length, by which LMDB would move its neighbours when it goes."""
        database = view.tx.databases[self.table.name]
        rows = list(view.tx.raw.cursor(database))
        self.table.clear(view.tx)
        view.tx.raw.cursor(database).putmulti(rows)

    def _required(self, view: View) -> Iterator[tuple[AnyTable, bytes, Key, Any] | None]:
        """Each entry with its source, or None for a source that cannot be read."""
        for source, entries in self.sources.items():
            for source_key, record in view.rows(source):
                if record is None:
                    yield None
                    continue
                try:
                    for key, entry in entries(view, source_key, record):
                        if not view.is_going(str(key[0])):
                            yield source, source_key, key, entry
                except UNREADABLE:
                    yield None

    def _accountable(self, view: View) -> Iterator[tuple[bytes, Any]]:
        """A table that is its own source only has counts to mend."""
        for key, entry in () if self.table in self.sources else view.rows(self.table):
            # A damaged entry would stop an erasure, so that is no excuse for one.
            excused = entry is not None and view.is_going(first_part(key))
            if not excused and not self.spare(view, key, entry):
                yield key, entry
