"""What the store knows of its backups, and what must not come back with one."""

from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from ryvna_storage import Record, Table, Transaction

from . import activity
from .calls import tokens
from .files import grants as shares
from .gateway import records as gateway
from .identity import connections, links
from .identity.credentials import CREDENTIALS
from .identity.pairing import PAIRINGS
from .identity.records import ACCOUNTS, Actor, as_owner
from .ids import digest
from .oauth import codes
from .oauth import grants as oauth
from .schema import SCHEMA
from .wake import notices

OLD_AFTER = timedelta(days=7)
# A server tries a failed daily backup again each hour.
_GIVEN_UP_AFTER = timedelta(hours=2)


class Backup(Record, frozen=True):
    at: datetime
    path: str
    # How many things in it were damaged.
    damaged: int


class Daily(Record, frozen=True):
    """The server's own latest attempt."""

    at: datetime
    folder: str
    failure: str | None


class Standing(NamedTuple):
    last: Backup | None
    is_old: bool
    # Why the latest daily backup failed, if it did.
    failure: str | None


# The last of all, and by a folder's digest the last in that folder.
_LAST: Table[tuple[str], Backup] = SCHEMA.table("last_backup", Backup)
_LAST_DAILY: Table[tuple[str], Daily] = SCHEMA.table("last_daily_backup", Daily)
_KEY = ("last",)


def last(tx: Transaction) -> Backup | None:
    return _LAST.get(tx, _KEY)


def last_daily(tx: Transaction) -> Daily | None:
    return _LAST_DAILY.get(tx, _KEY)


def last_in(tx: Transaction, folder: PurePath) -> Backup | None:
    return _LAST.get(tx, (digest(str(folder)),))


def last_names(tx: Transaction) -> set[str]:
    """Of the last in each folder. They stay the same when a folder is moved."""
    return {PurePath(each.path).name for each in _LAST.scan(tx)}


def standing(tx: Transaction, now: datetime, daily_folder: str | None) -> Standing:
    """`daily_folder` is None for a command that cannot know the server's."""
    newest, attempt = last(tx), last_daily(tx)
    failure = None
    if attempt and (
        attempt.folder == daily_folder or (daily_folder is None and now - attempt.at < _GIVEN_UP_AFTER)
    ):
        failure = attempt.failure
    return Standing(newest, newest is not None and now - newest.at > OLD_AFTER, failure)


def note(tx: Transaction, backup: Backup) -> None:
    _LAST.put(tx, _KEY, backup)
    _LAST.put(tx, (digest(str(PurePath(backup.path).parent)),), backup)


def note_daily(tx: Transaction, attempt: Daily) -> None:
    _LAST_DAILY.put(tx, _KEY, attempt)


def void_after_restore(tx: Transaction, now: datetime, keep_access: bool) -> None:
    """Message numbers will be used again, and whatever works only once may have been used since."""
    tokens.discard_signing_key(tx)
    for table in (links.LINKS, codes.CODES, PAIRINGS, gateway.APPROVALS):
        table.clear(tx)
    if keep_access:
        CREDENTIALS.delete_where(tx, lambda credential: credential.kind == "browser")
    else:
        for access in (CREDENTIALS, oauth.GRANTS, gateway.GRANTS, gateway.PERMISSIONS):
            access.clear(tx)
        shares.end_all(tx)
    for account in list(ACCOUNTS.scan(tx)):
        if not account.erasing:
            _settle(as_owner(tx, now, account), keep_access)


def _settle(owner: Actor, keep_access: bool) -> None:
    notices.cancel(owner.tx, (owner.account.id,), "A backup was restored.")
    activity.record(owner, "account.restored", owner.account.id)
    for each in list(connections.of_account(owner.tx, owner.account.id)):
        if (
            not keep_access
            and each.id != owner.connection.id
            and each.state(owner.now) in ("active", "pending")
        ):
            ended = replace(each, expires_at=owner.now, generation=each.generation + 1)
            connections.save(owner, ended, "connection.signed_out")
