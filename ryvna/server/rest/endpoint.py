from typing import Any
from urllib.parse import parse_qsl

import msgspec
from werkzeug.exceptions import MethodNotAllowed, NotFound
from werkzeug.routing import Map, Rule

from ...core.calls.call import Door
from ...core.calls.operation import Operation
from ...core.catalog import OPERATIONS
from ...core.errors import Code, RyvnaError, invalid, not_found
from ...service.pipeline import Pipeline
from ...service.service import Service
from ...service.uploads import Uploads
from .. import envelope
from ..cookies import session_cookie
from ..exchange import JSON, Request, Response
from . import transfers
from .openapi import PREFIX, openapi_json
from .pairings import Pairings

PAGE_BYTES = 256_000
_STRANGERS_BYTES = 4096
_PRIVATE_JSON = (*JSON, (b"cache-control", b"no-store"))
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class RestEndpoint:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._uploads = Uploads(service, pipeline)
        self._pairings = Pairings(service)
        rules = [
            Rule(
                PREFIX + operation.path.replace("{", "<").replace("}", ">"),
                methods=[operation.method],
                endpoint=name,
            )
            for name, operation in OPERATIONS.items()
        ]
        rules += [
            Rule(f"{PREFIX}/openapi.json", methods=["GET"], endpoint="openapi"),
            Rule(f"{PREFIX}/uploads/<upload_id>/content", methods=["PUT"], endpoint="upload"),
            Rule(f"{PREFIX}/downloads/<token>", methods=["GET"], endpoint="download"),
            Rule(f"{PREFIX}/pairings/redeem", methods=["POST"], endpoint="pairing"),
        ]
        self._routes = Map(rules, merge_slashes=False).bind("")

    async def answer(self, request: Request) -> Response:
        try:
            name, in_path = self._routes.match(request.scope["path"], request.scope["method"])
        except NotFound:
            raise not_found("route", f"{PREFIX}/openapi.json lists them.") from None
        except MethodNotAllowed as error:
            allowed = ", ".join(sorted(error.valid_methods or ()))
            refusal = RyvnaError(Code.METHOD_NOT_ALLOWED, f"This route takes {allowed}.")
            return envelope.refusal(refusal, ((b"allow", allowed.encode()),))
        if name == "openapi":
            return Response(200, openapi_json())
        if name == "upload":
            return await transfers.upload(self._uploads, request, in_path["upload_id"])
        if name == "pairing":
            return await self._pairings.redeem(request, from_json(await request.body(_STRANGERS_BYTES)))
        door = Door(request.origin, PAGE_BYTES)
        if name == "download" and not request.bearer and (cookie := session_cookie(request)):
            caller = self._pipeline.signed_in(cookie, door, request.hangup)
        else:
            caller = self._pipeline.authenticate(request.bearer, door, request.hangup)
        if name == "download":
            return await transfers.download(self._pipeline, caller, request, in_path["token"])
        operation = OPERATIONS[name]
        sent = _merged(
            dict(in_path),
            _from_query(request.scope["query_string"]),
            from_json(await request.json_body()),
            _from_headers(operation, request),
        )
        return Response(
            200, envelope.success(await self._pipeline.call(caller, operation, sent)), _PRIVATE_JSON
        )


def from_json(body: bytes) -> dict[str, Any]:
    try:
        # Windows editors and shells put a byte order mark before JSON.
        return _decode(body.removeprefix(b"\xef\xbb\xbf")) if body else {}
    except (ValueError, RecursionError) as error:
        raise invalid(f"The body must be one JSON object in UTF-8: {str(error)[:200]}") from None


def _from_query(query: bytes) -> dict[str, Any]:
    if not query:
        return {}
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=200)
    except ValueError:
        raise invalid("The query string must be percent-encoded UTF-8, with at most 200 values.") from None
    grouped: dict[str, list[str]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


def _from_headers(operation: Operation, request: Request) -> dict[str, Any]:
    key = request.header(b"idempotency-key")
    return {"idempotency_key": key} if key and "idempotency_key" in operation.signature.names else {}


def _merged(sent: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    for other in others:
        for name, value in other.items():
            if value is not None and sent.setdefault(name, value) != value:
                raise invalid(f"The argument {name[:80]!r} is given twice, with different values.")
    return sent
