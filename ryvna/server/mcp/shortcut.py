"""The SDK's dispatch costs as much as the HTTP server does, so a well-formed tool call goes around it.

Whatever raises the least doubt is left to the SDK, whose own helpers judge the rest. A test sends the same
requests both ways and compares the answers.
"""

import re
from functools import lru_cache
from typing import Any, Literal

import mcp_types
import msgspec
from mcp.server import Server
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types.methods import serialize_server_result, validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from ...service.gateway.calls import Gateway
from ...service.pipeline import Caller, Pipeline
from ..exchange import Request, Response
from .relay import relay
from .tools import TOOLS, call_tool

_NO_META = msgspec.Raw()
# Larger ones are rare, and would make the cache of verdicts heavy.
_LARGEST_META = 4096
_GATEWAY_NAME = re.compile(r"mcp__\w{1,64}")


class _Params(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] | None = None
    meta: msgspec.Raw = msgspec.field(name="_meta", default=_NO_META)


class _ToolCall(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params


_decode = msgspec.json.Decoder(_ToolCall).decode
_encode = msgspec.json.Encoder().encode
_ANSWER = (
    b'{"jsonrpc":"2.0","id":%b,"result":'
    b'{"content":[{"type":"text","text":%b}],"structuredContent":%b,"isError":%b%b}}'
)


class Shortcut:
    def __init__(self, pipeline: Pipeline, gateway: Gateway, server: Server[Any]) -> None:
        self._pipeline, self._gateway = pipeline, gateway
        self._stamp = {mcp_types.SERVER_INFO_META_KEY: server.server_info_stamp}
        self._modern_fields = b',"resultType":"complete","_meta":' + _encode(self._stamp)

    async def answer(self, request: Request, caller: Caller, body: bytes) -> Response | None:
        try:
            message = _decode(body)
        except (ValueError, RecursionError):
            return None
        params, headers = message.params, request.headers
        operation = TOOLS.get(params.name)
        if (
            (operation is None and not _GATEWAY_NAME.fullmatch(params.name))
            or len(headers) != len(request.scope["headers"])
            or len(params.meta) > _LARGEST_META
        ):
            return None
        version = _version(params.name, bytes(params.meta), *map(headers.get, _JUDGED_HEADERS))
        if version is None:
            return None
        modern = version not in HANDSHAKE_PROTOCOL_VERSIONS
        if operation is None:
            return await self._relay(caller, message, version, modern)
        answer, failed = await call_tool(self._pipeline, caller, operation, params.arguments)
        text, more = _encode(answer.decode()), self._modern_fields if modern else b""
        return Response(
            200, _ANSWER % (_encode(message.id), text, answer, b"true" if failed else b"false", more)
        )

    async def _relay(self, caller: Caller, message: _ToolCall, version: str, modern: bool) -> Response:
        reply = {"jsonrpc": "2.0", "id": message.id}
        try:
            result = await relay(self._gateway, caller, message.params.name, message.params.arguments, modern)
        except MCPError as refusal:
            return Response(200, _encode(reply | {"error": refusal.error.model_dump(exclude_none=True)}))
        whole = result.model_dump(by_alias=True, mode="json", exclude_none=True)
        shaped = serialize_server_result("tools/call", version, whole)
        if modern:
            shaped["_meta"] = shaped.get("_meta", {}) | self._stamp
        return Response(200, _encode(reply | {"result": shaped}))


_JUDGED_HEADERS = (b"accept", b"content-type", b"mcp-protocol-version", b"mcp-method", b"mcp-name")


@lru_cache(maxsize=256)
def _version(name: str, meta: bytes, *values: bytes | None) -> str | None:
    """The revision of a call with these headers and `_meta`, or None if the SDK might object to it."""
    pairs = zip(_JUDGED_HEADERS, values, strict=True)
    headers = {key.decode(): value.decode("latin-1") for key, value in pairs if value is not None}
    accepted = {kind.partition(";")[0].strip() for kind in headers.get("accept", "").split(",")}
    sent = headers.get("content-type", "").partition(";")[0]
    if sent != "application/json" or accepted.isdisjoint(("application/json", "*/*")):
        return None
    version = headers.get("mcp-protocol-version", mcp_types.DEFAULT_NEGOTIATED_VERSION)
    try:
        params = {"name": name, "_meta": msgspec.json.decode(meta)} if meta else {"name": name}
        modern = version not in HANDSHAKE_PROTOCOL_VERSIONS
        verdict = classify_inbound_request({"method": "tools/call", "params": params}, headers=headers)
        if modern and isinstance(verdict, InboundLadderRejection):
            return None
        validate_client_request("tools/call", version, params)
        mcp_types.CallToolRequestParams.model_validate(params, by_name=False)
    except (ValueError, RecursionError):
        return None
    return version
