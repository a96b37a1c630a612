"""Adding a version to a file, new or old, without ever overwriting one unseen."""

import hashlib
import unicodedata
from typing import Annotated, Protocol, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from ryvna_storage import Transaction

from .. import activity, limits, quotas
from ..calls.arguments import Arguments, Id, IdempotencyKey
from ..calls.call import Call
from ..calls.operation import operation
from ..errors import Code, RyvnaError, invalid
from ..identity.records import Actor
from ..ids import digest, microseconds, new_id
from . import content_types
from .access import find_own, own_file
from .content_types import ContentType
from .names import BY_NAME
from .records import FILES, HISTORY, LISTING, NAMES, TEXTS, TRASH, VERSIONS, File, Version

NAME_CHARACTERS = 255
Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS)]


class Target(Protocol):
    """Where new content is to go."""

    @property
    def name(self) -> str: ...
    @property
    def file_id(self) -> str | None: ...
    @property
    def expected_current_version_id(self) -> str | None: ...


class Content(msgspec.Struct, frozen=True):
    size: int
    sha256: str
    content_type: str
    is_text: bool
    blob: str | None = None


class AboutFile(msgspec.Struct, kw_only=True):
    file_id: str
    replayed: bool = False
    current_version_id: str | UnsetType | None = UNSET


R = TypeVar("R", bound=AboutFile)


class FileSaved(AboutFile):
    version_id: str
    size: int
    sha256: str


def saved(version: Version) -> FileSaved:
    return FileSaved(version.id, version.size, version.sha256, file_id=version.file_id)


def with_current_version(call: Call, result: R) -> R:
    file = find_own(call, result.file_id)
    return replace(result, current_version_id=file.current_version_id if file else None)


def check_target(actor: Actor, target: Target, size: int) -> File | None:
    """The file that is to get a new version, or None for a new file."""
    if (target.file_id is None) != (target.expected_current_version_id is None):
        raise invalid(
            "To change a file give both file_id and expected_current_version_id; for a new one, neither."
        )
    require_file_size(actor, size)
    file = None
    if target.file_id and target.expected_current_version_id:
        file = unchanged_file(actor, target.file_id, target.expected_current_version_id)
    require_free_name(actor, target.name, target.file_id)
    return file


def require_file_size(actor: Actor, size: int) -> None:
    if size > (largest := actor.account.limits.file_size_bytes):
        raise RyvnaError(
            Code.TOO_LARGE, f"A file can hold {largest:,} bytes. An administrator can raise that."
        )


def unchanged_file(actor: Actor, file_id: str, expected_version_id: str) -> File:
    file = own_file(actor, file_id)
    if file.current_version_id != expected_version_id:
        raise RyvnaError(
            Code.VERSION_CONFLICT,
            "The file has changed since you read it. Read it again, then name its current version.",
            {"current_version_id": file.current_version_id},
        )
    return file


def name_key(name: str) -> str:
    """An accent may be typed as one character or two, and is the same name either way."""
    return digest(unicodedata.normalize("NFC", name))


def require_free_name(actor: Actor, name: str, file_id: str | None) -> None:
    if not name.strip():
        raise invalid("A file's name cannot be blank.")
    holder = NAMES.get(actor.tx, (actor.account.id, name_key(name)))
    if holder and holder != file_id:
        raise RyvnaError(
            Code.NAME_EXISTS,
            "A file has this name. Choose another, or read that file and give its file_id and "
            "expected_current_version_id to add a version.",
            {"file_id": holder},
        )


def add_version(actor: Actor, target: Target, content: Content) -> Version:
    tx, account_id = actor.tx, actor.account.id
    old = check_target(actor, target, content.size)
    quotas.charge(tx, actor.account, file_versions=1, file_bytes=content.size)
    version = Version(
        id=new_id("ver"),
        account_id=account_id,
        file_id=old.id if old else new_id("fil"),
        number=VERSIONS.require(tx, (old.current_version_id,)).number + 1 if old else 1,
        name=target.name,
        created_at=actor.now,
        author_id=actor.connection.id,
        **msgspec.structs.asdict(content),
    )
    VERSIONS.put(tx, (version.id,), version)
    HISTORY.put(tx, (version.file_id, version.number), version.id)
    created_at = old.created_at if old else actor.now
    store_file(tx, old, File(version.file_id, account_id, target.name, version.id, created_at, actor.now))
    activity.record(actor, "file.saved", version.file_id)
    return version


def store_file(tx: Transaction, old: File | None, new: File) -> None:
    """Write a file's record, and keep the other tables in step."""
    if old and old.trashed_at:
        TRASH.delete(tx, (old.account_id, microseconds(old.trashed_at), old.id))
    elif old:
        NAMES.delete(tx, (old.account_id, name_key(old.name)))
        LISTING.delete(tx, (old.account_id, microseconds(old.updated_at), old.id))
    if new.trashed_at:
        TRASH.put(tx, (new.account_id, microseconds(new.trashed_at), new.id), new)
    else:
        NAMES.put(tx, (new.account_id, name_key(new.name)), new.id)
        LISTING.put(tx, (new.account_id, microseconds(new.updated_at), new.id), new)
    FILES.put(tx, (new.account_id, new.id), new)
    BY_NAME.outdate(tx, new.account_id)


class SaveTextArguments(Arguments, frozen=True):
    name: Name
    text: str
    content_type: ContentType | None = None
    file_id: Id | None = None
    expected_current_version_id: Id | None = None
    idempotency_key: IdempotencyKey | None = None


@operation("POST /files/text", "files:write", on_replay=with_current_version)
def file_save_text(call: Call, args: SaveTextArguments) -> FileSaved:
    """Save a text file of up to 64 KiB for all the user's assistants. To add a version to an existing file,
    give file_id and expected_current_version_id."""
    data = args.text.encode()
    if len(data) > limits.INLINE_TEXT_BYTES:
        raise RyvnaError(
            Code.TOO_LARGE, "Text saved this way can hold 64 KiB of UTF-8. Use file_upload_begin for more."
        )
    content_type = args.content_type or content_types.guess(args.name, is_utf8=True)
    version = add_version(
        call, args, Content(len(data), hashlib.sha256(data).hexdigest(), content_type, True)
    )
    TEXTS.put(call.tx, (version.id,), data)
    return saved(version)
