"""The index of words. Its entries are many and have no checksums, so each account's are compared as a sum."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from ryvna_storage import Sets

from ..memory.records import MEMORIES, Memory
from ..search import index, spelling
from ..search.analysis import VERSION
from ..search.filters import TIMELINES
from ..search.index import BUILT, POSTINGS, TOTALS, Totals
from ..search.keys import prefix
from . import naming
from .naming import Problem
from .view import View, first_part

_SETS = (POSTINGS, spelling.SPELLINGS, TIMELINES)
_BATCH = 50


class Words:
    names = (TOTALS.name, *(each.name for each in _SETS))

    def differences(self, view: View, incomplete: set[str]) -> Iterator[Problem]:
        # Another analyser's index cannot be worked out again, and the server replaces it when it starts.
        if any(built is None or built.analyser_version != VERSION for _, built in view.rows(BUILT)):
            return
        found = {each: _sums(view.tx.raw.cursor(view.tx.databases[each.name])) for each in _SETS}
        for account_id in view.accounts:
            stored = {each: found[each].pop(prefix(account_id), 0) for each in _SETS}
            if not view.is_going(account_id) and all(
                memory for _, memory in view.rows(MEMORIES, (account_id,))
            ):
                for name in _differing(view, account_id, stored):
                    yield naming.about(view, account_id, name, "does not match the memories", True)
        strays = [each.name for each in _SETS if found[each]]
        if any(
            each and each.memories and first_part(key) not in view.accounts for key, each in view.rows(TOTALS)
        ):
            strays.append(TOTALS.name)
        for name in strays:
            yield naming.about(view, None, name, "has entries that belong to nobody", True)

    def rebuild(self, view: View) -> None:
        """A memory that is damaged is left out."""
        for each in _SETS:
            each.clear(view.tx)
        TOTALS.clear(view.tx)
        for account_id in view.accounts:
            for batch in _batches(view, account_id):
                index.add(view.tx, account_id, batch)


def _differing(view: View, account_id: str, stored: dict[Sets, int]) -> Iterator[str]:
    wanted, memories, terms, long_characters = dict.fromkeys(_SETS, 0), 0, 0, 0
    for batch in _batches(view, account_id):
        entries = index.Entries(view.tx, account_id, batch)
        wanted[POSTINGS] += sum(map(hash, entries.postings))
        wanted[TIMELINES] += sum(map(hash, set(entries.places)))
        memories, terms = memories + len(batch), terms + entries.terms
        long_characters += entries.long_characters
    for term in _terms(view, prefix(account_id)):
        wanted[spelling.SPELLINGS] += sum(map(hash, spelling.pairs(account_id, [term])))
    yield from (each.name for each in _SETS if wanted[each] != stored[each])
    if (view.get(TOTALS, account_id) or Totals()) != Totals(memories, terms, long_characters):
        yield TOTALS.name


def _batches(view: View, account_id: str) -> Iterator[list[Memory]]:
    memories = view.intact(MEMORIES, (account_id,))
    while batch := list(islice(memories, _BATCH)):
        yield batch


def _terms(view: View, start: bytes) -> Iterator[str]:
    cursor = view.tx.raw.cursor(view.tx.databases[POSTINGS.name])
    for key in cursor.iternext_nodup() if cursor.set_range(start) else ():
        if not key.startswith(start):
            return
        yield key.removeprefix(start).decode(errors="replace")


def _sums(pairs: Iterable[tuple[bytes, bytes]]) -> Counter[bytes]:
    """By the prefix of the account."""
    sums: Counter[bytes] = Counter()
    length = len(prefix(""))
    for pair in pairs:
        sums[pair[0][:length]] += hash(pair)
    return sums
