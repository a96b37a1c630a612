from .. import activity
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from ..contacts import relations
from ..contacts.writing import Handle, no_such_contact
from . import grants
from .access import own_file, readable_version
from .saving import AboutFile, with_current_version


class UnshareArguments(Arguments, frozen=True):
    file_id: Id
    handle: Handle
    version_id: Id | None = None
    idempotency_key: IdempotencyKey | None = None


class Unshared(AboutFile):
    # How many versions.
    revoked: int


@operation(
    "POST /files/{file_id}/unshare",
    "files:share",
    destructive=True,
    repeatable=True,
    on_replay=with_current_version,
)
def file_unshare(call: Call, args: UnshareArguments) -> Unshared:
    """End a contact's access to one version of a file, or to all of them."""
    file = own_file(call, args.file_id)
    number = readable_version(call, file.id, args.version_id).number if args.version_id else None
    side = relations.find(call, args.handle)
    if side is None:
        raise no_such_contact()
    if revoked := grants.end_for(call.tx, side.other_id, file.id, number):
        activity.record(call, "file.unshared", file.id)
    return Unshared(revoked, file_id=file.id)
