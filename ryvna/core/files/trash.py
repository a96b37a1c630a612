"""Deleting only moves a file to the trash, so no assistant can destroy one."""

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from .. import activity
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from .saving import store_file, unchanged_file, with_current_version


class DeleteArguments(Arguments, frozen=True):
    file_id: Id
    expected_current_version_id: Id
    idempotency_key: IdempotencyKey | None = None


class FileDeleted(msgspec.Struct):
    file_id: str
    replayed: bool = False
    current_version_id: str | UnsetType | None = UNSET


@operation("DELETE /files/{file_id}", "files:write", destructive=True, on_replay=with_current_version)
def file_delete(call: Call, args: DeleteArguments) -> FileDeleted:
    """Move a file to the trash, where only the owner can restore it."""
    file = unchanged_file(call, args.file_id, args.expected_current_version_id)
    store_file(call.tx, file, replace(file, trashed_at=call.now))
    activity.record(call, "file.deleted", file.id)
    return FileDeleted(file.id)
