"""The counters that are kept in step with every change, counted afresh."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from ryvna_storage import Key

from .. import activity
from ..calls.idempotency import MUTATIONS
from ..contacts.records import CONTACTS, Contact
from ..contacts.unread import incoming_after
from ..files.records import VERSIONS
from ..files.removal import DOOMED
from ..files.uploads import UPLOADS
from ..identity.records import Account, Connection
from ..memory.records import LAST_SERIAL, MEMORIES, REVISIONS, TRASH
from ..messages import mailbox
from ..quotas import USAGE, Usage
from ..search import vectors
from .view import AnyTable, View, first_part, number_in

Found = Iterator[tuple[Key, Any]]

# Whom a record is charged to, unless its key starts with that, and what for.
_CHARGES: dict[AnyTable, Callable[[Any], tuple[str | None, Mapping[str, int]]]] = {
    MEMORIES: lambda m: (None, {"memories": 1, "memory_bytes": m.latest.text.size_bytes}),
    TRASH: lambda t: (None, {"memories": 1, "memory_bytes": t.memory.latest.text.size_bytes}),
    REVISIONS: lambda r: (None, {"memory_bytes": r.text.size_bytes}),
    VERSIONS: lambda v: (v.account_id, {"file_versions": 1, "file_bytes": v.size}),
    UPLOADS: lambda u: (
        u.begun_by.account_id,
        {} if u.version_id else {"pending_uploads": 1, "reserved_bytes": u.size},
    ),
    DOOMED: lambda d: (d.account_id, d.counted),
    mailbox.LOG: lambda m: (m.sender_account_id, {"messages": 1, "message_bytes": mailbox.charged_bytes(m)}),
    CONTACTS: lambda c: (None, {"contacts": c.state == "accepted"}),
    MUTATIONS: lambda m: (m.account_id, {"mutations": 1}),
}


def usage(view: View, key: bytes, account: Account) -> Found:
    """While something charged cannot be read, a count that can is better than a new one."""
    if "usage" not in view.sums:
        view.sums["usage"] = _add_up(view)
    charged, complete = view.sums["usage"]
    yield (account.id,), (not complete and view.get(USAGE, account.id)) or Usage(**charged[account.id])


def _add_up(view: View) -> tuple[dict[str, dict[str, int]], bool]:
    charged: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    complete = True
    for table, charge in _CHARGES.items():
        for key, record in view.rows(table):
            if record is None:
                complete = False
                continue
            account_id, amounts = charge(record)
            sums = charged[account_id or first_part(key)]
            for name, amount in amounts.items():
                sums[name] += amount
    return charged, complete


def last_serial(view: View, key: bytes, account: Account) -> Found:
    embedded = view.get(vectors.PROGRESS, account.id) or vectors.Progress()
    return _never_lower(view, LAST_SERIAL, account.id, (MEMORIES, TRASH), embedded.through)


def head(view: View, key: bytes, holder: Account | Connection) -> Found:
    return _never_lower(view, mailbox.HEADS, holder.id, (mailbox.LOG, mailbox.MARKERS))


def _never_lower(
    view: View, table: AnyTable, name: str, numbered: tuple[AnyTable, ...], least: int = 0
) -> Found:
    """No number may be given out twice."""
    last = max(least, view.get(table, name) or 0, *(each.last_number(view.tx, (name,)) for each in numbered))
    if last or view.get(table, name) == 0:
        yield (name,), last


def holes(view: View, key: bytes, at: mailbox.Position) -> Found:
    box = first_part(key)
    yield (box, at.reader), mailbox.position_at(view.tx, box, at.reader, at.seq)


def unread(view: View, key: bytes, side: Contact) -> Found:
    incoming = incoming_after(view.tx, side, side.read_through)
    oldest = next(incoming, None)
    count = 1 + sum(1 for _ in incoming) if oldest else 0
    yield (
        (side.account_id, side.other_id),
        replace(side, unread=count, oldest_unread_seq=oldest.seq if oldest else None),
    )


def days(view: View, key: bytes, account: Account) -> Found:
    """A day's count goes with the first of its entries, so the oldest day may have none."""
    messages: Counter[int] = Counter()
    saves: Counter[int] = Counter()
    for entry in activity.ACTIVITY.scan(view.tx, (account.id,)):
        if entry.action in activity.COUNTED:
            (messages if entry.action == "message.sent" else saves)[entry.at.toordinal()] += 1
    oldest = activity.ACTIVITY.first(view.tx, (account.id,))
    for day in messages + saves:
        if (oldest and day > oldest.at.toordinal()) or activity.DAYS.holds(view.tx, (account.id, day)):
            yield (account.id, day), activity.Day(day, messages[day], saves[day])


def progress(view: View, key: bytes, account: Account) -> Found:
    """As far as it is said to be, or to just before the first memory that has no vector."""
    if said := view.get(vectors.PROGRESS, account.id):
        through, embedded = said.through, 0
        for memory_key, _ in view.rows(MEMORIES, (account.id,)):
            serial = number_in(memory_key)
            if serial > through or view.get(vectors.VECTORS, account.id, serial) is None:
                through = min(through, serial - 1)
                break
            embedded += 1
        yield (account.id,), vectors.Progress(said.model, through, embedded)
