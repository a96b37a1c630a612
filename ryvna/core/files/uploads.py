"""An upload goes begin, PUT, complete. Its blob has the upload's id, so a record names it from the start."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ryvna_storage import Record, Table, Transaction

from .. import activity, quotas
from ..calls import idempotency, tokens
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from ..errors import Code, RyvnaError, not_found
from ..expiry import Expiry
from ..identity import credentials
from ..identity.credentials import Credential
from ..identity.records import Actor
from ..ids import new_id
from ..schema import SCHEMA
from . import content_types, removal
from .content_types import ContentType
from .records import VERSIONS
from .saving import Content, FileSaved, Name, add_version, check_target, saved, with_current_version

TICKET_HEADER = "Ryvna-Upload-Ticket"
TICKET_LIFETIME = timedelta(minutes=15)
ABANDONED_AFTER = timedelta(hours=24)

Status = Literal["pending", "uploaded", "completed", "expired"]


class Upload(Record, frozen=True):
    id: str
    # Who began it. Its tickets work only while they do.
    begun_by: Credential
    name: str
    size: int
    sha256: str | None
    content_type: str | None
    file_id: str | None
    expected_current_version_id: str | None
    expires_at: datetime
    content: Content | None = None
    version_id: str | None = None

    @property
    def status(self) -> Status:
        return "completed" if self.version_id else "uploaded" if self.content else "pending"


UPLOADS: Table[tuple[str], Upload] = SCHEMA.table("uploads", Upload)


class BeginArguments(Arguments, frozen=True):
    name: Name
    size: Annotated[int, Meta(ge=0, le=2**53, description="In bytes")]
    sha256: Annotated[str, Meta(min_length=64, pattern=r"^[0-9A-Fa-f]{64}$(?!\n)")] | None = None
    content_type: ContentType | None = None
    file_id: Id | None = None
    expected_current_version_id: Id | None = None
    idempotency_key: IdempotencyKey | None = None


class UploadBegun(msgspec.Struct):
    upload_id: str
    status: Status = "expired"
    upload_url: str | None = None
    upload_headers: dict[str, str] = {}
    expires_at: datetime | None = None
    replayed: bool = False


def _with_ticket(call: Call, begun: UploadBegun) -> UploadBegun:
    upload = _find(call.tx, call.now, begun.upload_id)
    if upload is None:
        return begun
    if begun.replayed and upload.status == "pending":
        # The connection may have been reconnected, and has plainly not abandoned it.
        _keep(
            call.tx,
            replace(
                upload,
                begun_by=credentials.credential_for(call.connection),
                expires_at=call.now + ABANDONED_AFTER,
            ),
        )
    until = call.now + TICKET_LIFETIME
    ticket = tokens.seal(
        call.runtime.signing_key, f"upload {upload.id}", (call.connection.generation,), until
    )
    url = f"{call.door.origin}/api/v1/uploads/{upload.id}/content"
    return UploadBegun(upload.id, upload.status, url, {TICKET_HEADER: ticket}, until, begun.replayed)


@operation("POST /uploads", "files:write", finish=_with_ticket)
def file_upload_begin(call: Call, args: BeginArguments) -> UploadBegun:
    """Start saving a binary or large file. Within 15 minutes, HTTP PUT its bytes to upload_url with
    upload_headers, then call file_upload_complete. If you cannot make a PUT, offer the user the dashboard."""
    check_target(call, args, args.size)
    quotas.charge(call.tx, call.account, reserved_bytes=args.size, pending_uploads=1)
    usage = quotas.usage_of(call.tx, call.account.id)
    quotas.require_within(call.account, "file_versions", usage.file_versions + usage.pending_uploads)
    upload = Upload(
        new_id("upl"),
        credentials.credential_for(call.connection),
        args.name,
        args.size,
        args.sha256 and args.sha256.lower(),
        args.content_type,
        args.file_id,
        args.expected_current_version_id,
        call.now + ABANDONED_AFTER,
    )
    _keep(call.tx, upload)
    activity.record(call, "upload.begun", upload.id)
    return UploadBegun(upload.id)


def admit_ticket(tx: Transaction, now: datetime, signing_key: bytes, upload_id: str, ticket: str) -> Upload:
    """The upload that a PUT may send its bytes to."""
    sealed = tokens.unseal(signing_key, f"upload {upload_id}", ticket, now)
    if sealed is None:
        raise _dead_ticket("This ticket is not for this upload, or is over 15 minutes old.")
    upload = _awaiting_bytes(tx, now, upload_id)
    if sealed != (upload.begun_by.generation,):
        raise _dead_ticket("This ticket's connection has new credentials.")
    return upload


def require_size(upload: Upload, size: int) -> None:
    if size != upload.size:
        raise _mismatch(f"The upload was begun for exactly {upload.size:,} bytes.")


def require_bytes(upload: Upload, size: int, sha256: str) -> None:
    require_size(upload, size)
    if upload.sha256 not in (None, sha256):
        raise _mismatch("The bytes do not have the SHA-256 that the upload was begun with.")


def note_bytes(tx: Transaction, now: datetime, upload_id: str, sha256: str, is_utf8: bool) -> None:
    """The blob is on disk. That ends the ticket."""
    upload = _awaiting_bytes(tx, now, upload_id)
    content_type = upload.content_type or content_types.guess(upload.name, is_utf8)
    content = Content(
        upload.size, sha256, content_type, is_utf8 and content_types.is_textual(content_type), upload.id
    )
    _keep(tx, replace(upload, content=content, expires_at=now + ABANDONED_AFTER))


class CompleteArguments(Arguments, frozen=True):
    upload_id: Id
    idempotency_key: IdempotencyKey | None = None


@operation(
    "POST /uploads/{upload_id}/complete", "files:write", repeatable=True, on_replay=with_current_version
)
def file_upload_complete(call: Call, args: CompleteArguments) -> FileSaved:
    """Make the file, after the PUT has succeeded. Until then nothing is saved."""
    upload = _find(call.tx, call.now, args.upload_id)
    if upload is None or upload.begun_by.account_id != call.account.id:
        raise _no_such_upload()
    if upload.version_id:
        version = VERSIONS.get(call.tx, (upload.version_id,))
        if version is None:
            raise _no_such_upload()
        return with_current_version(call, replace(saved(version), replayed=True))
    if upload.content is None:
        raise RyvnaError(
            Code.UPLOAD_INCOMPLETE, "No bytes have arrived. PUT them to upload_url, then call again."
        )
    quotas.adjust(call.tx, call.account.id, reserved_bytes=-upload.size, pending_uploads=-1)
    version = add_version(call, upload, upload.content)
    _keep(
        call.tx, replace(upload, name="", version_id=version.id, expires_at=call.now + idempotency.RETENTION)
    )
    return saved(version)


def cancel(owner: Actor, upload_id: str) -> None:
    """Give up an upload now rather than after a day. One that is complete, or gone, is left as it is."""
    upload = UPLOADS.get(owner.tx, (upload_id,))
    if upload and upload.begun_by.account_id == owner.account.id and upload.version_id is None:
        discard(owner.tx, upload)
        activity.record(owner, "upload.cancelled", upload.id)


def _find(tx: Transaction, now: datetime, upload_id: str) -> Upload | None:
    upload = UPLOADS.get(tx, (upload_id,))
    return upload if upload and upload.expires_at > now else None


def _awaiting_bytes(tx: Transaction, now: datetime, upload_id: str) -> Upload:
    upload = _find(tx, now, upload_id)
    if upload is None:
        raise _no_such_upload()
    credentials.admit(credentials.holder_of(tx, upload.begun_by), now)
    if upload.content:
        raise RyvnaError(
            Code.INVALID_CREDENTIAL, "This upload has its bytes already. Call file_upload_complete."
        )
    return upload


def _keep(tx: Transaction, upload: Upload) -> None:
    UPLOADS.put(tx, (upload.id,), upload)
    _EXPIRY.schedule(tx, upload.expires_at, upload.id)


def all_blobs(tx: Transaction) -> Iterator[tuple[str, int]]:
    """The name and size of every blob that an intact record counts on."""
    for _, version in VERSIONS.audit(tx):
        if version and version.blob:
            yield version.blob, version.size
    for _, upload in UPLOADS.audit(tx):
        if upload and upload.status == "uploaded":
            yield upload.id, upload.size


def discard(tx: Transaction, upload: Upload) -> None:
    UPLOADS.delete(tx, (upload.id,))
    if upload.version_id is None:
        removal.doom(tx, upload.id, upload.begun_by.account_id, reserved_bytes=upload.size, pending_uploads=1)


def _sweep(tx: Transaction, now: datetime, upload_id: str) -> None:
    upload = UPLOADS.get(tx, (upload_id,))
    if upload and upload.expires_at <= now:
        discard(tx, upload)


_EXPIRY = Expiry("upload", _sweep)


def _no_such_upload() -> RyvnaError:
    return not_found("upload", "One that is abandoned ends after a day. Start again with file_upload_begin.")


def _dead_ticket(why: str) -> RyvnaError:
    return RyvnaError(
        Code.INVALID_CREDENTIAL, f"{why} Repeat file_upload_begin, with its idempotency_key, for a new one."
    )


def _mismatch(why: str) -> RyvnaError:
    return RyvnaError(
        Code.UPLOAD_MISMATCH, f"{why} Nothing was kept; PUT the right bytes with the same ticket."
    )
