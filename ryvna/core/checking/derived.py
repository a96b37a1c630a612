"""Every derived table but the index of words. One that relies on another comes after it."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from .. import activity, expiry, quotas
from ..calls.idempotency import MUTATIONS
from ..contacts.records import CONTACTS, CONVERSATIONS, OLDEST_UNREAD
from ..files import grants, saving
from ..files import records as files
from ..files.uploads import UPLOADS
from ..gateway.records import APPROVALS
from ..identity import accounts, connections, openid
from ..identity.credentials import CREDENTIALS
from ..identity.links import LINKS
from ..identity.records import ACCOUNTS, CONNECTIONS
from ..ids import microseconds
from ..memory import records as memories
from ..messages import mailbox
from ..oauth.codes import CODES
from ..search import index, vectors
from ..wake import notices
from ..wake.records import DUE, NOTICES, PENDING
from . import counts
from .derivation import Derivation, Entries
from .view import View, first_part, number_in


def _each(entry: Callable[[Any], Any]) -> Entries:
    """For a record that has one key and entry, or something false."""
    return lambda view, key, record: [found] if (found := entry(record)) else []


def _expires(kind: str, when: Callable[[Any], datetime | None] = lambda record: record.expires_at) -> Entries:
    def entries(view: View, key: bytes, record: Any) -> list[Any]:
        at, name = when(record), " ".join(key.decode().split("\0")[:-1])
        return [((microseconds(at), name), expiry.Due(at, kind, name))] if at else []

    return entries


def _serial(view: View, key: bytes, memory: memories.Memory) -> list[Any]:
    return [((first_part(key), memory.id), memory.serial)]


def _serial_in_trash(view: View, key: bytes, trashed: memories.Trashed) -> list[Any]:
    """Emptying the trash takes the serial together with the first revision."""
    place = (first_part(key), trashed.memory.id)
    whole = memories.REVISIONS.holds(view.tx, (*place, 1)) or memories.SERIALS.holds(view.tx, place)
    return _serial(view, key, trashed.memory) if whole else []


def _is_half_erased(view: View, key: bytes, _: object) -> bool:
    account_id, file_id = first_part(key), key[:-1].rpartition(b"fil_")[2].decode(errors="replace")
    return is_half_erased(view, account_id, f"fil_{file_id}")


def is_half_erased(view: View, account_id: str, file_id: str) -> bool:
    """Emptying the trash takes a file's record together with its first version."""
    return (
        not files.FILES.holds(view.tx, (account_id, file_id))
        and not files.HISTORY.holds(view.tx, (file_id, 1))
        and files.HISTORY.last_number(view.tx, (file_id,)) > 0
    )


def _holder(view: View, key: bytes, identity: openid.Identity) -> list[Any]:
    account = ACCOUNTS.require(view.tx, (first_part(key),))
    return [] if account.erasing else [((identity.id,), account.id)]


def _conversation(view: View, key: bytes, side: Any) -> list[Any]:
    begun = side.state == "accepted" or mailbox.THREADS.last_number(view.tx, (side.conversation_id,))
    return [((side.account_id, side.conversation_id), side.other_id)] if begun else []


def _is_former_conversation(view: View, key: bytes, other_id: str | None) -> bool:
    place = (first_part(key), other_id or "")
    side = view.get(CONTACTS, *place)
    return side.conversation_id.encode() in key if side else CONTACTS.holds(view.tx, place)


def _is_vector_of_a_memory(view: View, key: bytes, made: vectors.Vectors | None) -> bool:
    return (
        made is not None
        and made.serial == number_in(key)
        and memories.MEMORIES.holds(view.tx, (first_part(key), made.serial))
    )


def _is_intact(view: View, key: bytes, entry: object) -> bool:
    return entry is not None


def _of_messages(key_of: Callable[[mailbox.Message], Any]) -> dict[Any, Entries]:
    """The blank marker that an erased account leaves has no id."""
    return dict.fromkeys(
        (mailbox.LOG, mailbox.MARKERS), _each(lambda m: m.id and (key_of(m), (m.mailbox, m.seq)))
    )


DERIVATIONS = (
    # An erased account's handle stays taken, so a damaged entry may be the only trace of one.
    Derivation(
        accounts.HANDLES,
        {ACCOUNTS: _each(lambda a: ((a.handle,), a.id))},
        lambda view, key, account_id: account_id not in view.accounts,
    ),
    Derivation(accounts.EMAILS, {ACCOUNTS: _each(lambda a: a.email and (accounts.email_key(a.email), a.id))}),
    Derivation(
        connections.ALIASES, {CONNECTIONS: _each(lambda c: c.alias and ((c.account_id, c.alias), c.id))}
    ),
    Derivation(openid.HOLDERS, {openid.IDENTITIES: _holder}),
    Derivation(memories.SERIALS, {memories.MEMORIES: _serial, memories.TRASH: _serial_in_trash}),
    Derivation(memories.LAST_SERIAL, {ACCOUNTS: counts.last_serial}),
    Derivation(files.HISTORY, {files.VERSIONS: _each(lambda v: ((v.file_id, v.number), v.id))}),
    Derivation(
        files.NAMES,
        {files.FILES: _each(lambda f: not f.trashed_at and ((f.account_id, saving.name_key(f.name)), f.id))},
    ),
    Derivation(
        files.LISTING,
        {
            files.FILES: _each(
                lambda f: not f.trashed_at and ((f.account_id, microseconds(f.updated_at), f.id), f)
            )
        },
    ),
    Derivation(
        files.TRASH,
        {
            files.FILES: _each(
                lambda f: f.trashed_at and ((f.account_id, microseconds(f.trashed_at), f.id), f)
            )
        },
        _is_half_erased,
    ),
    # In this direction, so that rebuilding never gives anyone access.
    Derivation(
        grants.GIVEN,
        {grants.RECEIVED: _each(lambda g: ((g.file_id, g.number, g.grantee_id, g.message_id), g))},
    ),
    Derivation(mailbox.PLACES, _of_messages(lambda m: (m.id,))),
    Derivation(mailbox.THREADS, _of_messages(lambda m: (m.thread_id, m.number))),
    Derivation(mailbox.HEADS, {ACCOUNTS: counts.head, CONNECTIONS: counts.head}),
    Derivation(mailbox.POSITIONS, {mailbox.POSITIONS: counts.holes}),
    Derivation(CONTACTS, {CONTACTS: counts.unread}),
    Derivation(CONVERSATIONS, {CONTACTS: _conversation}, _is_former_conversation),
    Derivation(
        OLDEST_UNREAD,
        {
            CONTACTS: _each(
                lambda c: c.oldest_unread_seq and ((c.account_id, c.oldest_unread_seq), c.oldest_unread_seq)
            )
        },
    ),
    Derivation(PENDING, {NOTICES: _each(lambda n: n.state == "pending" and (n.key, n))}),
    Derivation(DUE, {NOTICES: _each(lambda n: n.state == "pending" and ((microseconds(n.due_at), n.id), n))}),
    # What was renewed or removed leaves its entry behind.
    Derivation(
        expiry.QUEUE,
        {
            MUTATIONS: _expires("mutation"),
            UPLOADS: _expires("upload"),
            LINKS: _expires("link"),
            CREDENTIALS: _expires("credential"),
            APPROVALS: _expires("approval"),
            CODES: _expires("oauth code", lambda code: code.given_by.expires_at),
            NOTICES: _expires("notice", lambda notice: notice.created_at + notices.HISTORY),
        },
        _is_intact,
    ),
    Derivation(activity.DAYS, {ACCOUNTS: counts.days}),
    Derivation(quotas.USAGE, {ACCOUNTS: counts.usage}),
    # Only the server can make a vector. It makes the missing ones again once the progress is put back.
    Derivation(vectors.VECTORS, {}, _is_vector_of_a_memory),
    Derivation(vectors.PROGRESS, {ACCOUNTS: counts.progress}),
    # Without this the index is in the default language, until the server starts with another.
    Derivation(index.BUILT, {}, _is_intact),
)
