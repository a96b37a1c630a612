"""Listing and describing files. Of a shared file, nothing shows but its granted versions."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from ryvna_storage import Key

from ..calls.arguments import DEFAULT_LIMIT, Arguments, Cursor, Id, Limit
from ..calls.call import Call
from ..calls.operation import operation
from ..calls.paging import Page, paginate
from ..identity.records import ACCOUNTS
from ..ids import microseconds
from ..quotas import usage_of
from ..text import folded
from . import downloads, grants
from .access import find_own, readable_version
from .names import BY_NAME
from .records import HISTORY, LISTING, VERSIONS, File, Version

# Looking through more names than this takes over a few milliseconds.
_NAMES_SEARCHED_AT_ONCE = 2000


class FileInfo(msgspec.Struct):
    file_id: str
    name: str
    current_version_id: str
    size: int
    content_type: str
    updated_at: datetime
    # The handle of the contact whose file it is.
    shared_by: str | None


def _info(call: Call, own: File | None, newest: Version) -> FileInfo:
    name, shared_by = (own.name, None) if own else (newest.name, _handle(call, newest.account_id))
    return FileInfo(
        newest.file_id, name, newest.id, newest.size, newest.content_type, newest.created_at, shared_by
    )


def _handle(call: Call, account_id: str) -> str:
    return ACCOUNTS.require(call.tx, (account_id,)).handle


class FileListArguments(Arguments, frozen=True):
    query: Annotated[str, Meta(min_length=1, max_length=255, description="Part of the name")] | None = None
    shared_with_me: bool = False
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | None = None


class FileList(Page):
    files: list[FileInfo]


def _searches_many(call: Call, args: FileListArguments) -> bool:
    if not args.query:
        return False
    many = usage_of(call.tx, call.account.id).file_versions > _NAMES_SEARCHED_AT_ONCE
    return args.shared_with_me or (many and not BY_NAME.is_ready(call.tx, call.account.id))


@operation("GET /files", "files:read", slow_if=_searches_many)
def file_list(call: Call, args: FileListArguments) -> FileList:
    """List the user's files, last changed first, or instead those that contacts have shared."""
    tx, wanted = call.tx, folded(args.query or "")

    def own(after: Key) -> Iterator[tuple[Key, FileInfo]]:
        if wanted:
            places = BY_NAME.of(tx, call.account.id).holding(wanted, after)
            files: Iterator[File] = (LISTING.require(tx, (call.account.id, *place)) for place in places)
        else:
            files = LISTING.scan(tx, (call.account.id,), after, reverse=True)
        for file in files:
            version = VERSIONS.require(tx, (file.current_version_id,))
            yield (microseconds(file.updated_at), file.id), _info(call, file, version)

    def shared(after: Key) -> Iterator[tuple[Key, FileInfo]]:
        for grant in grants.files_of(tx, call.account.id, after):
            version = VERSIONS.require(tx, (grant.version_id,))
            if wanted in folded(version.name):
                yield (grant.file_id,), _info(call, None, version)

    purpose = f"files {args.shared_with_me} {wanted}"
    return FileList(*paginate(call, args, purpose, shared if args.shared_with_me else own))


class FileGetArguments(Arguments, frozen=True):
    file_id: Id
    version_id: Id | None = None
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | None = None


class VersionInfo(msgspec.Struct):
    version_id: str
    size: int
    sha256: str
    content_type: str
    created_at: datetime


class Share(msgspec.Struct):
    handle: str
    version_id: str


class FileDetails(Page):
    file_id: str
    name: str
    current_version_id: str
    updated_at: datetime
    shared_by: str | None
    # The version asked for, which the next four fields are about.
    version_id: str
    size: int
    sha256: str
    content_type: str
    download: downloads.Download
    versions: list[VersionInfo]
    # Of the versions on this page.
    shares: list[Share]


@operation("GET /files/{file_id}", "files:read")
def file_get(call: Call, args: FileGetArguments) -> FileDetails:
    """Describe a file: its versions, newest first, their shares, and a five-minute download URL. That URL also
    needs your API key; unless redeemable_by_this_connection, give the user dashboard_url."""
    tx, own = call.tx, find_own(call, args.file_id)
    newest = readable_version(call, args.file_id, None)
    chosen = readable_version(call, args.file_id, args.version_id) if args.version_id else newest

    def rows(after: Key) -> Iterator[tuple[Key, tuple[VersionInfo, list[Share]]]]:
        granted = (grant.version_id for grant in grants.versions_of(tx, call.account.id, args.file_id, after))
        for version_id in HISTORY.scan(tx, (args.file_id,), after, reverse=True) if own else granted:
            v = VERSIONS.require(tx, (version_id,))
            grantees = grants.grantees_of(tx, v.file_id, v.number) if own else ()
            shares = [Share(_handle(call, grantee), v.id) for grantee in grantees]
            yield (v.number,), (VersionInfo(v.id, v.size, v.sha256, v.content_type, v.created_at), shares)

    has_more, cursor, page = paginate(call, args, f"versions {args.file_id}", rows)
    info = _info(call, own, newest)
    return FileDetails(
        has_more=has_more,
        next_cursor=cursor,
        file_id=info.file_id,
        name=info.name,
        current_version_id=newest.id,
        updated_at=info.updated_at,
        shared_by=info.shared_by,
        version_id=chosen.id,
        size=chosen.size,
        sha256=chosen.sha256,
        content_type=chosen.content_type,
        download=downloads.offer(call, chosen),
        versions=[version for version, _ in page],
        shares=[share for _, shares in page for share in shares],
    )
