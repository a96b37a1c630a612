"""Adding a file from an export, with all its versions at once."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta

from ryvna_storage import Transaction

from ..errors import Code, RyvnaError
from ..expiry import Expiry
from ..files import removal
from ..files.content_types import ContentType
from ..files.records import FILES, HISTORY, TEXTS, VERSIONS, File, Version
from ..files.saving import Name, require_file_size, require_free_name, store_file
from ..identity.records import Actor
from ..ids import digest, new_id
from .fitting import past

_UNCLAIMED_AFTER = timedelta(days=1)


class Listed(msgspec.Struct, frozen=True):
    """A line of an export's `files.jsonl`."""

    file_id: Annotated[str, Meta(pattern=r"^fil_[0-9a-f]{20}$(?!\n)")]
    number: int
    name: Name
    size: Annotated[int, Meta(ge=0)]
    sha256: str
    content_type: ContentType
    created_at: datetime
    path: str
    file_name: Name
    trashed_at: datetime | None = None
    is_text: bool | None = None


class Checked(msgspec.Struct, frozen=True):
    """A version whose bytes matched their hash."""

    listed: Listed
    is_text: bool
    # The bytes of a short text, or the id that `announce_blob` gave.
    kept: bytes | str


def usage(versions: Sequence[Listed]) -> dict[str, int]:
    return {"file_versions": len(versions), "file_bytes": sum(each.size for each in versions)}


def is_wanted(owner: Actor, versions: Sequence[Listed]) -> bool:
    """False if the file is here already. Raises if it cannot be added."""
    tx, latest = owner.tx, versions[-1]
    if FILES.holds(tx, (owner.account.id, latest.file_id)) or HISTORY.first(tx, (_id_here(owner, latest),)):
        return False
    require_file_size(owner, max(each.size for each in versions))
    try:
        require_free_name(owner, latest.file_name, None)
    except RyvnaError as refusal:
        if not refusal.details:
            raise
        if latest.trashed_at:
            return True
        holder = FILES.require(tx, (owner.account.id, refusal.details["file_id"]))
        if VERSIONS.require(tx, (holder.current_version_id,)).sha256 == latest.sha256:
            return False
        raise RyvnaError(
            Code.NAME_EXISTS, "Another file has this name. Move that one to the trash, then import again."
        ) from None
    return True


def announce_blob(owner: Actor) -> str:
    """An id for a version and its blob. Unless `add` claims it, the blob is removed, after a crash too."""
    version_id = new_id("ver")
    _UNCLAIMED.schedule(owner.tx, owner.now + _UNCLAIMED_AFTER, version_id)
    return version_id


def add(owner: Actor, versions: Sequence[Checked]) -> None:
    """The caller sees to the quota."""
    tx, account_id, latest = owner.tx, owner.account.id, versions[-1].listed
    file_id = _id_here(owner, latest)
    for number, each in enumerate(versions, 1):
        listed, blob = each.listed, each.kept if isinstance(each.kept, str) else None
        version = Version(
            id=blob or new_id("ver"),
            account_id=account_id,
            file_id=file_id,
            number=number,
            name=listed.name,
            size=listed.size,
            sha256=listed.sha256,
            content_type=listed.content_type,
            is_text=each.is_text,
            created_at=past(listed.created_at, owner.now),
            author_id=owner.connection.id,
            blob=blob,
        )
        VERSIONS.put(tx, (version.id,), version)
        HISTORY.put(tx, (file_id, number), version.id)
        if isinstance(each.kept, bytes):
            TEXTS.put(tx, (version.id,), each.kept)
    created_at = past(versions[0].listed.created_at, owner.now)
    trashed_at = past(latest.trashed_at, owner.now) if latest.trashed_at else None
    file = File(file_id, account_id, latest.file_name, version.id, created_at, version.created_at, trashed_at)
    store_file(tx, None, file)


def _id_here(owner: Actor, listed: Listed) -> str:
    """A file's id is unique on the whole server, so it cannot be kept. This one is the same at every import."""
    return f"fil_{digest(owner.account.id + listed.file_id)[:20]}"


def _remove_unclaimed(tx: Transaction, now: datetime, version_id: str) -> None:
    if not VERSIONS.holds(tx, (version_id,)) and not removal.DOOMED.holds(tx, (version_id,)):
        removal.doom(tx, version_id, account_id="")


_UNCLAIMED = Expiry("imported blob", _remove_unclaimed)
