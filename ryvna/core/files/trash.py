"""Deleting only moves a file to the trash. The owner alone can restore it or empty the trash."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from ryvna_storage import Key, Transaction

from .. import activity, emptying, quotas
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from ..calls.paging import Paged, paginate
from ..errors import invalid, not_found
from ..identity.records import Actor
from ..ids import microseconds
from . import grants, removal
from .records import FILES, HISTORY, TEXTS, TRASH, VERSIONS, File, Version
from .saving import (
    NAME_CHARACTERS,
    AboutFile,
    require_free_name,
    store_file,
    unchanged_file,
    with_current_version,
)

# Few enough that other writes wait only milliseconds behind a step.
VERSIONS_PER_STEP = 100


class FileDeleteArguments(Arguments, frozen=True):
    file_id: Id
    expected_current_version_id: Id
    idempotency_key: IdempotencyKey | None = None


@operation("DELETE /files/{file_id}", "files:write", destructive=True, on_replay=with_current_version)
def file_delete(call: Call, args: FileDeleteArguments) -> AboutFile:
    """Move a file to the trash, where only the owner can restore it. Its shares end."""
    file = unchanged_file(call, args.file_id, args.expected_current_version_id)
    store_file(call.tx, file, replace(file, trashed_at=call.now))
    grants.end_with_file(call.tx, file.id)
    activity.record(call, "file.deleted", file.id)
    return AboutFile(file_id=file.id)


def listing(owner: Call, args: Paged) -> tuple[bool, str | None, list[File]]:
    """Last deleted first."""

    def rows(after: Key) -> Iterator[tuple[Key, File]]:
        for file in TRASH.scan(owner.tx, (owner.account.id,), after, reverse=True):
            assert file.trashed_at
            yield (microseconds(file.trashed_at), file.id), file

    return paginate(owner, args, "file trash", rows)


def last_deleted(owner: Actor) -> datetime | None:
    newest = TRASH.first(owner.tx, (owner.account.id,), reverse=True)
    return newest.trashed_at if newest else None


def in_trash(owner: Actor, file_id: str) -> File:
    file = FILES.get(owner.tx, (owner.account.id, file_id))
    if file is None or file.trashed_at is None:
        raise not_found("file in the trash", "It may have been restored, or the trash emptied.")
    return file


def restore(owner: Actor, file_id: str, name: str | None = None) -> File:
    file = in_trash(owner, file_id)
    if name and len(name) > NAME_CHARACTERS:
        raise invalid(f"A file's name can have {NAME_CHARACTERS} characters.")
    restored = replace(file, name=name or file.name, trashed_at=None)
    require_free_name(owner, restored.name, None)
    store_file(owner.tx, file, restored)
    activity.record(owner, "file.restored", file.id)
    return restored


def empty_trash_step(owner: Actor, deleted_by: datetime) -> bool:
    """Erase some of what was in the trash at `deleted_by`. Repeat, a transaction each, while this is true."""

    def is_due(file: File) -> bool:
        return file.trashed_at is not None and file.trashed_at <= deleted_by

    return emptying.step(owner, TRASH, VERSIONS_PER_STEP, is_due, _verify, _erase)


def _verify(owner: Actor, file: File, limit: int) -> None:
    whole = FILES.holds(owner.tx, (file.account_id, file.id))
    for version_id in islice(HISTORY.scan(owner.tx, (file.id,)), None if whole else limit):
        VERSIONS.require(owner.tx, (version_id,))


def _erase(owner: Actor, file: File, limit: int) -> int:
    """Erase up to `limit` versions, and the file with its last. Returns how many."""
    assert file.trashed_at
    # First, so that a file with half its versions cannot be restored.
    FILES.delete(owner.tx, (file.account_id, file.id))
    version_ids = list(islice(HISTORY.scan(owner.tx, (file.id,)), limit))
    for version_id in version_ids:
        erase_version(owner.tx, VERSIONS.require(owner.tx, (version_id,)))
    if not HISTORY.last_number(owner.tx, (file.id,)):
        TRASH.delete(owner.tx, (file.account_id, microseconds(file.trashed_at), file.id))
        activity.record(owner, "file.erased", file.id)
    return len(version_ids)


def erase_version(tx: Transaction, version: Version) -> None:
    VERSIONS.delete(tx, (version.id,))
    HISTORY.delete(tx, (version.file_id, version.number))
    if version.blob:
        removal.doom(tx, version.blob, version.account_id, file_versions=1, file_bytes=version.size)
    else:
        TEXTS.delete(tx, (version.id,))
        quotas.adjust(tx, version.account_id, file_versions=-1, file_bytes=-version.size)
