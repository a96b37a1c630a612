"""What one record needs of the others. When it is not there something is lost, and cannot be rebuilt."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..contacts.records import CONTACTS
from ..files import grants
from ..files.records import FILES, HISTORY, TEXTS, VERSIONS, File, Version
from ..identity.credentials import CREDENTIALS
from ..identity.records import ACCOUNTS, CONNECTIONS, Account, Connection
from ..memory.records import MEMORIES, REVISIONS, SERIALS, TRASH, Memory, Revision, Trashed
from ..messages import mailbox
from . import naming
from .derived import is_half_erased
from .naming import Problem
from .view import UNREADABLE, AnyTable, View, first_part


class Need(NamedTuple):
    table: AnyTable
    # Given the first part of the record's key, and the record.
    is_met: Callable[[View, str, Any], object]
    complaint: str
    # The index that it is judged by, which must be complete for that.
    through: AnyTable | None = None

    def unmet(self, view: View) -> Iterator[Problem]:
        for key, record in view.rows(self.table):
            first = first_part(key)
            try:
                met = record is None or view.is_going(first) or self.is_met(view, first, record)
            except UNREADABLE:  # That is named where it lies.
                continue
            if not met:
                yield naming.problem(view, self.table.name, key, self.complaint)


def _has_revisions(view: View, account_id: str, memory: Memory) -> bool:
    earlier = ((account_id, memory.id, version) for version in range(1, memory.latest.version))
    latest = REVISIONS.get(view.tx, (account_id, memory.id, memory.latest.version))
    return latest == memory.latest and all(REVISIONS.holds(view.tx, key) for key in earlier)


def _has_revisions_or_is_going(view: View, account_id: str, trashed: Trashed) -> bool:
    going = not SERIALS.holds(view.tx, (account_id, trashed.memory.id))
    return going or _has_revisions(view, account_id, trashed.memory)


def _has_memory(view: View, account_id: str, revision: Revision) -> bool:
    serial = SERIALS.get(view.tx, (account_id, revision.memory_id))
    if serial is None:
        return any(each.memory.id == revision.memory_id for each in TRASH.scan(view.tx, (account_id,)))
    return MEMORIES.holds(view.tx, (account_id, serial)) or TRASH.holds(view.tx, (account_id, serial))


def _has_versions(view: View, account_id: str, file: File) -> bool:
    current = VERSIONS.get(view.tx, (file.current_version_id,))
    ids = (HISTORY.get(view.tx, (file.id, number)) for number in range(1, current.number if current else 0))
    return current is not None and all(each and VERSIONS.holds(view.tx, (each,)) for each in ids)


def _has_file(view: View, _: str, version: Version) -> bool:
    place = (version.account_id, version.file_id)
    return FILES.holds(view.tx, place) or view.is_going(version.account_id) or is_half_erased(view, *place)


def _has_text(view: View, _: str, version: Version) -> bool:
    text = None if version.blob else TEXTS.get(view.tx, (version.id,))
    return bool(version.blob) or (text is not None and hashlib.sha256(text).hexdigest() == version.sha256)


def _has_all_mail(view: View, _: str, holder: Account | Connection) -> bool:
    held = sum(1 for table in (mailbox.LOG, mailbox.MARKERS) for _ in view.rows(table, (holder.id,)))
    return held >= mailbox.head(view.tx, holder.id)


def _has_positions(view: View, account_id: str, reader: Connection) -> bool:
    return all(mailbox.POSITIONS.holds(view.tx, (box, reader.id)) for box in (reader.id, account_id))


def _has_connection(view: View, _: str, credential: Any) -> bool:
    place = (credential.account_id, credential.connection_id)
    return CONNECTIONS.holds(view.tx, place) or view.is_going(credential.account_id)


def _has_other_side(view: View, account_id: str, side: Any) -> bool:
    return side.state != "accepted" or CONTACTS.holds(view.tx, (side.other_id, account_id))


NEEDS = (
    Need(
        ACCOUNTS,
        lambda view, _, a: CONNECTIONS.holds(view.tx, (a.id, a.owner_connection_id)),
        "has lost @owner",
    ),
    Need(ACCOUNTS, _has_all_mail, "has lost messages from contacts", mailbox.HEADS),
    Need(CONNECTIONS, lambda view, account_id, _: account_id in view.accounts, "has lost its account"),
    Need(CONNECTIONS, _has_all_mail, "has lost messages", mailbox.HEADS),
    Need(CONNECTIONS, _has_positions, "has lost its place in an inbox"),
    Need(CREDENTIALS, _has_connection, "has lost its connection"),
    Need(CONTACTS, _has_other_side, "has lost its other side"),
    Need(MEMORIES, _has_revisions, "has lost a revision"),
    Need(TRASH, _has_revisions_or_is_going, "has lost a revision"),
    Need(REVISIONS, _has_memory, "has lost its memory", SERIALS),
    Need(FILES, _has_versions, "has lost a version", HISTORY),
    Need(VERSIONS, _has_file, "has lost its file", HISTORY),
    Need(VERSIONS, _has_text, "has lost its text"),
    Need(TEXTS, lambda view, version_id, _: VERSIONS.holds(view.tx, (version_id,)), "has lost its version"),
    Need(
        grants.RECEIVED, lambda view, _, g: VERSIONS.holds(view.tx, (g.version_id,)), "has lost its version"
    ),
)
