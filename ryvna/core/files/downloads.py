"""A download URL names a version for five minutes. It is no credential: whoever uses it is checked afresh."""

from datetime import datetime, timedelta

import msgspec

from ..calls import tokens
from ..calls.call import Call
from ..calls.perform import require_scope
from ..errors import Code, RyvnaError, not_found
from .access import find_own, readable_version
from .records import TEXTS, Version

LIFETIME = timedelta(minutes=5)


class Download(msgspec.Struct):
    url: str
    expires_at: datetime
    redeemable_by_this_connection: bool
    dashboard_url: str


def offer(call: Call, version: Version) -> Download:
    origin, until = call.door.origin, call.now + LIFETIME
    token = tokens.seal(call.runtime.signing_key, _purpose(call), (version.file_id, version.id), until)
    return Download(
        f"{origin}/api/v1/downloads/{token}", until, _may_download(call), f"{origin}/files/{version.file_id}"
    )


def redeem(call: Call, token: str) -> tuple[Version, str]:
    """The version, and the name that this account knows it by."""
    require_scope(call.connection, "files:read")
    if not _may_download(call):
        raise RyvnaError(Code.INSUFFICIENT_SCOPE, "A download needs an API key. Give the user dashboard_url.")
    sealed = tokens.unseal(call.runtime.signing_key, _purpose(call), token, call.now)
    if sealed is None:
        raise not_found("download", "A URL lasts five minutes, for one account. file_get gives a new one.")
    version = readable_version(call, *map(str, sealed))
    file = find_own(call, version.file_id)
    return version, file.name if file else version.name


def read_bytes(call: Call, version: Version, start: int, stop: int) -> bytes:
    stop = min(stop, version.size)
    if version.blob:
        return call.runtime.read_blob(version.blob, version.size, start, stop)
    return TEXTS.require(call.tx, (version.id,))[start:stop]


def _may_download(call: Call) -> bool:
    return call.credential.kind != "oauth"


def _purpose(call: Call) -> str:
    return f"download {call.account.id}"
