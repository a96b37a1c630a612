"""How one call is written, and its answer read, over MCP and over REST."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol
from urllib.parse import quote, urlencode

import msgspec

from .errors import WrongAnswer, expect
from .load import Answer, Load

REVISIONS = ("2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
_FIRST_WITH_STRUCTURED_CONTENT = "2025-06-18"
_FIRST_WITHOUT_HANDSHAKE = "2026-07-28"
_CLIENT = {"name": "ryvna-bench", "version": "1"}

Data = dict[str, Any]

_numbers = count(1)


@dataclass(frozen=True, slots=True)
class Call:
    key: str = field(repr=False)
    operation: str
    arguments: Data
    number: int = field(default_factory=lambda: next(_numbers))


class Interface(Protocol):
    name: str

    def request(self, call: Call) -> bytes: ...

    def data(self, call: Call, answer: Answer) -> Data:
        """What a successful call returned. Anything else is a `WrongAnswer`."""


class Mcp:
    name = "mcp"

    def __init__(self, load: Load, revision: str) -> None:
        self._load = load
        self._revision = revision

    def request(self, call: Call) -> bytes:
        tool = call.operation if call.operation.startswith("mcp__") else f"ryvna_{call.operation}"
        headers = _headers(call, self._revision, {"Mcp-Method": "tools/call", "Mcp-Name": tool})
        return self._load.request("POST", "/api/mcp", headers, self.message(call, tool))

    def message(self, call: Call, tool: str) -> bytes:
        return _message(
            call, "tools/call", {"name": tool, "arguments": call.arguments} | _meta(self._revision)
        )

    def data(self, call: Call, answer: Answer) -> Data:
        match _decode(answer.body):
            case {"id": call.number, "result": {"content": [{"text": str(text)}]} as result}:
                envelope = _decode(text.encode())
                if self._revision >= _FIRST_WITH_STRUCTURED_CONTENT:
                    expect("structuredContent", result.get("structuredContent"), envelope)
                return _unwrap(call, answer, envelope)
        raise _failed(call, answer)


class McpMethod(Mcp):
    """A call is to a method of the protocol itself, such as `tools/list`."""

    def request(self, call: Call) -> bytes:
        revision, params = self._revision, _meta(self._revision)
        if call.operation == "initialize":
            revision = max(each for each in REVISIONS if each < _FIRST_WITHOUT_HANDSHAKE)
            params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": _CLIENT}
        headers = _headers(call, revision, {"Mcp-Method": call.operation})
        return self._load.request("POST", "/api/mcp", headers, _message(call, call.operation, params))

    def data(self, call: Call, answer: Answer) -> Data:
        match _decode(answer.body):
            case {"id": call.number, "result": dict(result)}:
                return result
        raise _failed(call, answer)


def _headers(call: Call, revision: str, routing: dict[str, str]) -> dict[str, str]:
    return {
        "Authorization": f"Bearer {call.key}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": revision,
    } | (routing if revision >= _FIRST_WITHOUT_HANDSHAKE else {})


def _meta(revision: str) -> Data:
    meta = {
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": _CLIENT,
    }
    return {"_meta": meta} if revision >= _FIRST_WITHOUT_HANDSHAKE else {}


def _message(call: Call, method: str, params: Data) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": call.number, "method": method, "params": params})


class Rest:
    name = "rest"

    def __init__(self, load: Load) -> None:
        self._load = load
        answer = load.one(load.request("GET", "/api/v1/openapi.json", {}))
        expect("the status of /api/v1/openapi.json", answer.status, 200)
        self._routes = {
            route["operationId"]: (method.upper(), "/api/v1" + path.removeprefix("/api/v1"))
            for path, methods in _decode(answer.body)["paths"].items()
            for method, route in methods.items()
        }

    def request(self, call: Call) -> bytes:
        method, path = self._routes[call.operation]
        rest = {name: value for name, value in call.arguments.items() if f"{{{name}}}" not in path}
        target = path.format_map({name: quote(str(value)) for name, value in call.arguments.items()})
        headers = {"Authorization": f"Bearer {call.key}"}
        if method in ("GET", "DELETE"):
            query = urlencode(rest, doseq=True)
            return self._load.request(method, f"{target}?{query}" if query else target, headers)
        headers["Content-Type"] = "application/json"
        return self._load.request(method, target, headers, msgspec.json.encode(rest))

    def data(self, call: Call, answer: Answer) -> Data:
        return _unwrap(call, answer, _decode(answer.body))


def _decode(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        raise WrongAnswer(f"An answer is not JSON: {body!r:.300}") from None


def _unwrap(call: Call, answer: Answer, envelope: object) -> Data:
    match envelope:
        case {"ok": True, "data": dict(data)} if 200 <= answer.status < 300:
            return data
    raise _failed(call, answer)


def _failed(call: Call, answer: Answer) -> WrongAnswer:
    body = answer.body.decode(errors="replace")
    return WrongAnswer(f"{call.operation} failed, with HTTP status {answer.status}: {body:.500}")
