"""MCP over a pair of pipes, relayed to a server's HTTP endpoint.

The server owns the protocol. This adds the headers that HTTP asks for, and answers only when the server cannot.
Nothing is sent twice. It runs on Trio, unlike the short commands, because cancelling must close a call's socket.
"""

import codecs
import json
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import httpx2
import trio

from .. import __version__
from ..core.errors import Code
from .access import MCP_PATH
from .calls import LONGEST_WAIT_SECONDS, Data
from .protocol import INTERNAL_ERROR, INVALID_REQUEST, NAMED_BY, PARSE_ERROR, REVISION_KEY, header_value

LARGEST_REQUEST_BYTES = 2**20
# A request that is too large is still read up to here, so that the refusal can carry its id.
LONGEST_LINE_BYTES = 8 * 2**20
LARGEST_BATCH = 32
# Well over the 16 that the server lets wait. More take their turn.
CALLS_AT_ONCE = 64
# How long the calls under way get to finish, once the input has closed.
PARTING_SECONDS = 10

_TIMEOUT = httpx2.Timeout(LONGEST_WAIT_SECONDS + 20, connect=10)
# Well short of the server's keep-alive timeout, so that no request races with a close.
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)
_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
    "user-agent": f"ryvna/{__version__}",
}
_IN_DOUBT = "A change may have been made. Check first, or repeat it only with the same idempotency_key."


@dataclass(eq=False)
class _Request:
    id: int | str
    method: str
    params: Data
    body: bytes
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def own_revision(self) -> str | None:
        """From 2026-07-28 there is no handshake, and each request names its revision."""
        meta = self.params.get("_meta")
        named = meta.get(REVISION_KEY) if isinstance(meta, dict) else None
        return None if named is None else str(named)

    @property
    def waits(self) -> bool:
        arguments = self.params.get("arguments")
        return isinstance(arguments, dict) and bool(arguments.get("wait_seconds"))

    def failed(self, code: str, message: str, **more: Any) -> Data:
        """A tool fails in its result, which the model reads. A client may take an error as a cue to call again."""
        if self.method != "tools/call":
            return _error(self.id, INTERNAL_ERROR, f"{message} ({code})")
        envelope = {"ok": False, "error": {"code": code, "message": message, **more}}
        text = {"type": "text", "text": json.dumps(envelope, ensure_ascii=False)}
        result = {"content": [text], "structuredContent": envelope, "isError": True}
        kind = {"resultType": "complete"} if self.own_revision else {}
        return {"jsonrpc": "2.0", "id": self.id, "result": result | kind}


async def relay(origin: str, credential: dict[str, str], source: BinaryIO, sink: BinaryIO) -> None:
    """Serve until `source` ends. No redirect or proxy is used, so the key reaches only `origin`."""
    async with httpx2.AsyncClient(
        headers=_HEADERS | credential, timeout=_TIMEOUT, limits=_LIMITS, trust_env=False
    ) as http:
        await _Bridge(origin, http, sink).serve(source)


class _Bridge:
    def __init__(self, origin: str, http: httpx2.AsyncClient, sink: BinaryIO) -> None:
        self._origin, self._http, self._sink = origin, http, sink
        self._agreed_revision: str | None = None
        self._under_way: set[_Request] = set()
        self._calling, self._writing = trio.CapacityLimiter(CALLS_AT_ONCE), trio.CapacityLimiter(1)

    async def serve(self, source: BinaryIO) -> None:
        async with trio.open_nursery() as nursery:
            while line := await trio.to_thread.run_sync(_read_line, source, abandon_on_cancel=True):
                taken, as_batch = self._take_line(line)
                nursery.start_soon(self._answer, taken, as_batch)
            nursery.cancel_scope.relative_deadline = PARTING_SECONDS
            for request in self._under_way:
                if request.waits:
                    request.scope.cancel()

    def _take_line(self, line: bytes) -> tuple[list[_Request | Data | None], bool]:
        """What `_take` makes of each of the line's messages, and whether they are a batch."""
        if len(line) > LONGEST_LINE_BYTES:
            return [_error(None, INVALID_REQUEST, f"A line can hold {LONGEST_LINE_BYTES:,} bytes.")], False
        if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            return [], False
        try:
            sent = json.loads(line.decode())
            if isinstance(sent, list) and 0 < len(sent) <= LARGEST_BATCH:
                bodies = [json.dumps(message).encode() for message in sent]
                return list(map(self._take, sent, bodies)), True
        except (ValueError, RecursionError):
            return [_error(None, PARSE_ERROR, "Each line must be one JSON value, in UTF-8.")], False
        return [self._take(sent, line)], False

    def _take(self, message: Any, body: bytes) -> _Request | Data | None:
        """A request to pass on, an answer to give at once, or nothing. The server has no use for notifications."""
        match message:
            case {"id": int(id) | str(id), "method": str(method)} if not isinstance(id, bool):
                params = message.get("params")
                request = _Request(id, method, params if isinstance(params, dict) else {}, body)
                self._under_way.add(request)
                return request
            case {"method": "notifications/cancelled", "params": {"requestId": cancelled}}:
                for request in self._under_way:
                    if request.id == cancelled:
                        request.scope.cancel()
                return None
            case {"method": str()} if "id" not in message:
                return None
            case {"result": _} | {"error": _}:
                return None
        problem = f"Send a JSON-RPC request, or a batch of up to {LARGEST_BATCH}."
        return _error(None, INVALID_REQUEST, problem)

    async def _answer(self, taken: list[_Request | Data | None], as_batch: bool) -> None:
        answers = [each for each in taken if isinstance(each, dict)]

        async def ask(request: _Request) -> None:
            with request.scope:
                async with self._calling:
                    answers.append(await self._ask(request))
            self._under_way.remove(request)

        async with trio.open_nursery() as nursery:
            for each in taken:
                if isinstance(each, _Request):
                    nursery.start_soon(ask, each)
        if answers:
            line = json.dumps(answers if as_batch else answers[0], separators=(",", ":")).encode() + b"\n"
            await trio.to_thread.run_sync(self._write, line, limiter=self._writing, abandon_on_cancel=True)

    def _write(self, line: bytes) -> None:
        self._sink.write(line)
        self._sink.flush()

    async def _ask(self, request: _Request) -> Data:
        if len(request.body) > LARGEST_REQUEST_BYTES:
            problem = f"A request can hold {LARGEST_REQUEST_BYTES:,} bytes. Send less at once."
            return request.failed(Code.TOO_LARGE.name, problem)
        try:
            response = await self._http.post(
                self._origin + MCP_PATH, content=request.body, headers=self._headers(request)
            )
            answer: Any = response.json() if "json" in response.headers.get("content-type", "") else None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            problem = f"Cannot reach {self._origin}: {_reason(error)}. Is the server running?"
            return request.failed(Code.UPSTREAM_UNAVAILABLE.name, problem)
        except (httpx2.HTTPError, ValueError) as error:
            problem = f"The connection to {self._origin} failed: {_reason(error)}. {_IN_DOUBT}"
            return request.failed(Code.UPSTREAM_UNAVAILABLE.name, problem)
        match answer:
            case {"jsonrpc": "2.0", "result": {"protocolVersion": str(revision)}}:
                self._agreed_revision = revision
        match answer:
            case {"jsonrpc": "2.0", "result": _} | {"jsonrpc": "2.0", "error": _}:
                # The server has no id to give when it could not read the request.
                return {**answer, "id": request.id}
            case {"ok": False, "error": {"code": str(), "message": str()} as refusal}:
                return request.failed(**refusal)
        advice = _IN_DOUBT if response.is_server_error else "Check the URL. Redirects are not followed."
        problem = f"{self._origin} answered with HTTP status {response.status_code}, and not as Ryvna does."
        return request.failed(Code.UPSTREAM_UNAVAILABLE.name, f"{problem} {advice}")

    def _headers(self, request: _Request) -> dict[str, str]:
        agreed = None if request.method == "initialize" else self._agreed_revision
        headers = {"mcp-protocol-version": request.own_revision or agreed}
        if request.own_revision:
            name = request.params.get(NAMED_BY.get(request.method, ""))
            headers |= {"mcp-method": request.method, "mcp-name": name}
        return {header: header_value(value) for header, value in headers.items() if isinstance(value, str)}


def _read_line(source: BinaryIO) -> bytes:
    """The next line. Of one that is too long, only enough to tell."""
    line = piece = source.readline(LONGEST_LINE_BYTES + 1)
    while piece and not piece.endswith(b"\n"):
        piece = source.readline(2**16)
    return line


def _reason(error: Exception) -> str:
    return (str(error) or type(error).__name__).rstrip(".")


def _error(id: int | str | None, code: int, message: str) -> Data:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
