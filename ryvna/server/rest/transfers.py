"""The two routes that carry a file's bytes rather than JSON."""

import re
from urllib.parse import quote

import trio
from werkzeug.http import parse_range_header

from ...core.calls.call import Call
from ...core.errors import Code, RyvnaError
from ...core.files import content_types, downloads
from ...core.files.access import readable_version
from ...core.files.records import Version
from ...core.files.uploads import TICKET_HEADER
from ...service.failures import as_refusal
from ...service.pipeline import Caller, Pipeline
from ...service.uploads import Uploads
from .. import envelope
from ..exchange import Headers, Request, Response

# A whole number of a blob's checked chunks.
_PIECE_BYTES = 512 * 1024

_INERT: Headers = (
    (b"content-security-policy", b"default-src 'none'; sandbox"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"private, no-store"),
    (b"accept-ranges", b"bytes"),
)
_CAN_RUN_SCRIPT = re.compile(r"html|[/+]xml|xsl|script|multipart")


async def upload(uploads: Uploads, request: Request, upload_id: str) -> Response:
    ticket = request.header(TICKET_HEADER.lower().encode())
    if not ticket:
        raise RyvnaError(Code.AUTH_REQUIRED, "Send the upload_headers that file_upload_begin gave.")
    sha256 = await uploads.receive(upload_id, ticket, request.declared_bytes, request.read)
    return Response(200, envelope.success({"upload_id": upload_id, "status": "uploaded", "sha256": sha256}))


async def download(pipeline: Pipeline, caller: Caller, request: Request, token: str) -> Response:
    pipeline.count(caller.connection.id)
    version, name = pipeline.read(caller, lambda call: downloads.redeem(call, token))
    etag = f'"{version.sha256}"'
    headers = (*_INERT, (b"etag", etag.encode()), *_naming(version, name))
    status, start, stop = 200, 0, version.size
    asked = (
        parse_range_header(request.header(b"range")) if request.header(b"if-range") in ("", etag) else None
    )
    if asked and asked.units == "bytes" and len(asked.ranges) == 1 and version.size:
        first, beyond = asked.ranges[0]
        start, stop = max(0, version.size + first) if first < 0 else first, min(beyond or stop, stop)
        if start >= stop:
            refusal = RyvnaError(Code.RANGE_NOT_SATISFIABLE, f"The file has {version.size:,} bytes.")
            return envelope.refusal(refusal, ((b"content-range", b"bytes */%d" % version.size),))
        status, headers = (
            206,
            (*headers, (b"content-range", b"bytes %d-%d/%d" % (start, stop - 1, version.size))),
        )

    def read(call: Call) -> bytes:
        """Access is checked for every piece, so that ending it also stops a download under way."""
        nonlocal start
        readable_version(call, version.file_id, version.id)
        piece = downloads.read_bytes(
            call, version, start, min(stop, start - start % _PIECE_BYTES + _PIECE_BYTES)
        )
        start += len(piece)
        return piece

    async def more() -> bytes:
        try:
            return await trio.to_thread.run_sync(pipeline.read, caller, read)
        except Exception as error:
            as_refusal(error)  # The status has gone out: all that is left is to log it and stop short.
            return b""

    if request.scope["method"] == "HEAD":
        return Response(status, b"", headers, stop - start)
    body = await trio.to_thread.run_sync(pipeline.read, caller, read)
    return Response(status, body, headers, stop - start, more if start < stop else None)


def _naming(version: Version, name: str) -> Headers:
    risky = _CAN_RUN_SCRIPT.search(content_types.essence(version.content_type)) or "," in version.content_type
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", name)
    plain = re.sub(r'[^ -~]|["%;]', "_", name)
    return (
        (b"content-type", b"application/octet-stream" if risky else version.content_type.strip().encode()),
        (
            b"content-disposition",
            f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}".encode(),
        ),
    )
