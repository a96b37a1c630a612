"""Calling one server.

Operations go to its MCP endpoint, which takes them by name, so the client needs no list of routes. Every request
uses one pool that is bound to one origin and follows no redirect, so the key can reach no other.
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError, SSLError

from .. import __version__
from ..core.errors import Code
from .access import MCP_PATH
from .errors import ClientError, PassingError

T = TypeVar("T")
Data = dict[str, Any]

LARGEST_PAGE = 100
LONGEST_WAIT_SECONDS = 50
# One for each retry. Together they outlast a restart of the server.
PAUSES_SECONDS = (0.1, 0.4, 1.0, 2.0)
# The server counts calls by the minute.
LONGEST_PAUSE_SECONDS = 60

_TIMEOUT = urllib3.Timeout(connect=10, read=LONGEST_WAIT_SECONDS + 20)
# urllib3 gives each piece of a body only as long as it gives connecting, which is too little on a slow link.
_UPLOAD_TIMEOUT = urllib3.Timeout(connect=120, read=120)
_JSON_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_PASSING_CODES = (Code.RATE_LIMITED.name, Code.INTERNAL.name)


class Client:
    """Safe to share between threads."""

    def __init__(self, origin: str, key: str, pause: Callable[[float], None] = time.sleep) -> None:
        self.origin = origin
        self.credential = {"authorization": f"Bearer {key}"}
        self._pause = pause
        self._pool = urllib3.connection_from_url(origin, maxsize=4, **_trust(origin))

    def call(self, operation: str, /, **arguments: Any) -> Data:
        """The `data` of an operation that does no harm when it is repeated."""
        return self.retrying(partial(self.call_once, operation, **arguments))

    def change(self, operation: str, /, **arguments: Any) -> Data:
        """The `data` of an operation that takes an idempotency key. Every try carries the same one."""
        arguments["idempotency_key"] = arguments.get("idempotency_key") or new_idempotency_key()
        return self.call(operation, **arguments)

    def call_once(self, operation: str, /, **arguments: Any) -> Data:
        given = {name: value for name, value in arguments.items() if value is not None}
        params = {"name": f"ryvna_{operation}", "arguments": given}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        body = json.dumps(message, ensure_ascii=False).encode()
        with self.request("POST", MCP_PATH, _JSON_HEADERS | self.credential, body) as response:
            answer = _parsed(response.data)
        match answer:
            case {"result": {"structuredContent": {"ok": True, "data": dict(data)}}}:
                return data
            case {"result": {"structuredContent": envelope}} if refusal := _refusal(envelope):
                raise refusal
            case {"error": {"message": str(problem)}}:
                raise ClientError(f"The server did not take the call: {problem}")
        raise self.not_ryvna()

    def pages(
        self, operation: str, count: Callable[[Data], int], most: int | None, /, **arguments: Any
    ) -> Iterator[Data]:
        """A paged operation's pages, up to `most` items in all."""
        cursor, seen = None, 0
        while most is None or seen < most:
            limit = LARGEST_PAGE if most is None else min(most - seen, LARGEST_PAGE)
            page = self.call(operation, **arguments, limit=limit, cursor=cursor)
            yield page
            if not page["has_more"]:
                return
            cursor, seen = page["next_cursor"], seen + count(page)

    def listed(
        self, operation: str, field: str, most: int | None, /, **arguments: Any
    ) -> tuple[list[Data], bool]:
        """Up to `most` of a paged operation's items, and whether there are more."""
        pages = list(self.pages(operation, lambda page: len(page[field]), most, **arguments))
        return [item for page in pages for item in page[field]], pages[-1]["has_more"]

    def operations(self) -> dict[str, bool]:
        """The name of each of the server's operations, and whether it takes an idempotency key."""

        def fetch() -> Any:
            with self.request("GET", "/api/v1/openapi.json", {}) as response:
                return _parsed(response.data)

        match self.retrying(fetch):
            case {"paths": dict(paths), "info": {"title": "Ryvna"}}:
                return {
                    route["operationId"]: any(
                        p["name"] == "Idempotency-Key" for p in route.get("parameters", ())
                    )
                    for methods in paths.values()
                    for route in methods.values()
                    if "operations" in route.get("tags", ())
                }
        raise self.not_ryvna()

    def redeem(self, pairing_secret: str) -> Data:
        """Tried only once, since the secret works only once."""
        body = json.dumps({"pairing_secret": pairing_secret}).encode()
        with self.request("POST", "/api/v1/pairings/redeem", _JSON_HEADERS, body) as response:
            match _parsed(response.data):
                case {"ok": True, "data": {"api_key": str()} as paired}:
                    return dict(paired)
        raise self.not_ryvna()

    def retrying(self, attempt: Callable[[], T]) -> T:
        for seconds in PAUSES_SECONDS:
            try:
                return attempt()
            except PassingError as error:
                if error.retry_after_seconds > LONGEST_PAUSE_SECONDS:
                    raise
                self._pause(max(seconds, error.retry_after_seconds))
        return attempt()

    @contextmanager
    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: Iterable[bytes] | bytes | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """One try, giving a successful response to read from.

        Only the path and query of `url` count: a server with a public name puts that in its links, also for a
        client that reaches it by another.
        """
        target = urllib3.util.parse_url(url).request_uri
        headers = {"user-agent": f"ryvna/{__version__}", **headers}
        timeout = _UPLOAD_TIMEOUT if method == "PUT" else _TIMEOUT
        try:
            with self._pool.urlopen(
                method,
                target,
                body,
                headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=False,
            ) as response:
                if response.status >= 300:
                    raise self._failure(response)
                yield response
        except NewConnectionError as error:
            reason = getattr(error.__cause__, "strerror", None)
            raise PassingError(f"Cannot reach {self.origin}: {reason}. Is the server running?") from None
        except HTTPError as error:
            if isinstance(error, SSLError) and hasattr(error.args[0], "verify_message"):
                reason = error.args[0].verify_message
                raise ClientError(f"The certificate of {self.origin} is not trusted: {reason}") from None
            # urllib3 gives its own words and then the cause, which would be printed as a tuple.
            reason = error.args[-1] if isinstance(error, ProtocolError) else error
            raise PassingError(f"The connection to {self.origin} failed: {reason}.") from None

    def _failure(self, response: urllib3.BaseHTTPResponse) -> ClientError:
        if location := response.get_redirect_location():
            return ClientError(
                f"{self.origin} redirects to {location}. If you trust that, use it as the URL."
            )
        answer = _parsed(response.read(2**16))
        if refusal := _refusal(answer):
            return refusal
        match answer:
            # An OAuth refusal. One that comes too often has the status 429, and still its true reason.
            case {"error": str(code)} if code.startswith("invalid_"):
                return ClientError(answer.get("error_description", "The server refused the sign-in."), code)
        problem = f"{self.origin} answered with HTTP status {response.status}."
        if response.status == 429 or response.status >= 500:
            return PassingError(problem, None, _retry_after(response))
        return ClientError(f"{problem} Is it a Ryvna server?")

    def not_ryvna(self) -> ClientError:
        return ClientError(f"{self.origin} does not answer as a Ryvna server does. Check the URL.")

    def close(self) -> None:
        self._pool.close()


def new_idempotency_key() -> str:
    return os.urandom(16).hex()


def _trust(origin: str) -> dict[str, Any]:
    if not origin.startswith("https:"):
        return {}
    import ssl

    import truststore

    return {"ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return None


def _refusal(envelope: Any) -> ClientError | None:
    match envelope:
        case {"ok": False, "error": {"code": str(code), "message": str(message)} as error}:
            if code in _PASSING_CODES:
                return PassingError(message, code, error.get("retry_after_seconds", 0))
            if details := error.get("details"):
                message += f" {json.dumps(details, ensure_ascii=False)}"
            return ClientError(message, code)
    return None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0
    except urllib3.exceptions.InvalidHeader:
        return 0
