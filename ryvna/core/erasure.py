"""Deleting an account.

`begin` shuts it at once. Its records then go in small steps, a transaction each, so that nobody else waits.
Every stage can be run again, so after a crash the job simply starts over. What stays is the handle, so that
it is never used again, and the messages that its contacts wrote.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ryvna_storage import Damaged, Key, Table, Transaction

from . import activity, quotas
from .calls.idempotency import MUTATIONS
from .contacts import records as contacts
from .contacts import relations
from .files import records as files
from .files import trash, uploads
from .gateway import records as gateway
from .identity import accounts, connections, links, openid, passwords, suspension
from .identity.credentials import CREDENTIALS
from .identity.pairing import PAIRINGS
from .identity.records import ACCOUNTS, CONNECTIONS, Account, Actor, Connection
from .ids import digest
from .memo import STAMPS
from .memory import records as memories
from .messages import mailbox
from .messages.deleting import withdraw
from .messages.mailbox import Message, Place
from .oauth.codes import CODES
from .oauth.grants import GRANTS
from .search import index, vectors
from .wake import records as wake

TOPIC = "erasures"
# A few milliseconds of work.
_STEP_RECORDS = 100
_STEP_BYTES = 32_000


def begin(owner: Actor) -> None:
    tx, account = owner.tx, owner.account
    suspension.suspend(owner)
    for side in list(contacts.CONTACTS.scan(tx, (account.id,))):
        if accounts.find(tx, side.other_handle):
            relations.remove(owner, side.other_handle)
    for identity in openid.of_account(owner):
        openid.HOLDERS.delete(tx, (identity.id,))
    accounts.EMAILS.delete(tx, (digest(account.email.lower()),))
    passwords.PASSWORDS.delete(tx, (account.id,))
    ACCOUNTS.put(
        tx, (account.id,), replace(owner.account, erasing=True, admin=False, email="", display_name="")
    )
    tx.announce(TOPIC)


class _Stage(NamedTuple):
    table: Table[Any, Any]
    prefix: Key = ()
    # Sees to whatever hangs on a record, and says whether the record itself goes.
    goes: Callable[[Transaction, Any], bool] = lambda tx, record: True


class Job:
    def __init__(self, tx: Transaction, account: Account) -> None:
        self._account_id = account.id
        self._stages = deque(_stages(tx, account))
        self._resume = b""

    def step(self, tx: Transaction) -> bool:
        """Whether there is more to do."""
        # The server and a command may both be at it.
        while self._stages and ACCOUNTS.get(tx, (self._account_id,)):
            table, prefix, goes = self._stages[0]
            rows = table.walk(tx.tolerate_damage(), prefix, self._resume, _STEP_RECORDS, _STEP_BYTES)
            for key, record in rows:
                try:
                    if goes(tx, record):
                        table.delete_packed(tx, key)
                except Damaged as damaged:
                    tx.pass_over(damaged)
            if rows:
                self._resume = rows[-1][0]
                return True
            self._stages.popleft()
            self._resume = b""
        return False


def next_job(tx: Transaction) -> Job | None:
    tx.tolerate_damage()
    return next((Job(tx, account) for account in ACCOUNTS.scan(tx) if account.erasing), None)


def _stages(tx: Transaction, account: Account) -> Iterator[_Stage]:
    me, mine = account.id, (account.id,)
    for side in contacts.CONTACTS.scan(tx, mine):
        yield _Stage(mailbox.THREADS, (side.conversation_id,), partial(_said_to_a_contact, me))
    yield _Stage(mailbox.MARKERS, mine, lambda tx, marker: not marker.id)
    for connection in connections.of_account(tx, me):
        yield from (
            _Stage(table, (connection.id,), _direct_message) for table in (mailbox.LOG, mailbox.MARKERS)
        )
        yield from (_Stage(table, (connection.id,)) for table in (mailbox.HEADS, mailbox.POSITIONS))
    yield _Stage(memories.MEMORIES, mine, partial(_memory, me))
    yield _Stage(files.VERSIONS, (), partial(_version, me))
    yield _Stage(uploads.UPLOADS, (), partial(_upload, me))
    yield _Stage(CODES, (), lambda tx, code: code.given_by.account_id == me)
    for table in (MUTATIONS, CREDENTIALS, PAIRINGS, links.LINKS):
        yield _Stage(table, (), lambda tx, record: record.account_id == me)
    yield from (_Stage(table, mine) for table in _KEYED_BY_ACCOUNT)
    yield _Stage(CONNECTIONS, mine, _connection)
    yield _Stage(ACCOUNTS, mine, _account)


_KEYED_BY_ACCOUNT: tuple[Table[Any, Any], ...] = (
    *(mailbox.HEADS, mailbox.POSITIONS, contacts.CONTACTS, contacts.CONVERSATIONS, contacts.OLDEST_UNREAD),
    *(memories.TRASH, memories.REVISIONS, memories.SERIALS, memories.LAST_SERIAL, index.TOTALS),
    *(memories.FINGERPRINTS, vectors.VECTORS, vectors.PROGRESS),
    *(files.FILES, files.NAMES, files.LISTING, files.TRASH),
    *(gateway.GRANTS, gateway.APPROVALS, gateway.PERMISSIONS),
    STAMPS,
    *(wake.TARGETS, wake.BUDGETS, wake.NOTICES),
    *(openid.IDENTITIES, connections.ALIASES, activity.ACTIVITY, activity.DAYS),
)


def _said_to_a_contact(me: str, tx: Transaction, place: Place) -> bool:
    message = mailbox.LOG.get(tx, place) or mailbox.MARKERS.require(tx, place)
    if message.sender_account_id != me:
        return False
    mailbox.PLACES.delete(tx, (message.id,))
    if message.body is not None:
        withdraw(tx, message)
    if ACCOUNTS.get(tx, (message.mailbox,)):
        # Its readers count the numbers that they skip, so a blank marker stays.
        mailbox.MARKERS.put(tx, place, Message("", *place, "", 0, "", "", message.created_at, None))
    else:
        mailbox.MARKERS.delete(tx, place)
    return True


def _direct_message(tx: Transaction, message: Message) -> bool:
    mailbox.PLACES.delete(tx, (message.id,))
    mailbox.THREADS.delete(tx, (message.thread_id, message.number))
    return True


def _memory(me: str, tx: Transaction, memory: memories.Memory) -> bool:
    index.remove(tx, me, [memory])
    return True


def _version(me: str, tx: Transaction, version: files.Version) -> bool:
    if version.account_id == me:
        trash.erase_version(tx, version)
    return False


def _upload(me: str, tx: Transaction, upload: uploads.Upload) -> bool:
    if upload.begun_by.account_id == me:
        uploads.discard(tx, upload)
    return False


def _connection(tx: Transaction, connection: Connection) -> bool:
    GRANTS.delete(tx, (connection.id,))
    connections.LAST_USED.delete(tx, (connection.id,))
    return True


def _account(tx: Transaction, account: Account) -> bool:
    return quotas.USAGE.delete(tx, (account.id,))
