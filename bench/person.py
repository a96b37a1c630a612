"""One account's assistant and browser, for runs that mix many kinds of call. Each thread needs its own."""

import socket
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlencode, urlsplit
from uuid import uuid4

from .errors import expect
from .interfaces import REVISIONS, Call, Data, Interface, Mcp, Rest
from .load import PATIENCE_SECONDS, Load


class Person:
    def __init__(self, url: str, key: str, cookie: str) -> None:
        self.key, self.load, self._address = key, Load(url), urlsplit(url)
        self.browser = {"Cookie": cookie, "Accept": "text/html"}
        self.rest, self.mcp = Rest(self.load), Mcp(self.load, REVISIONS[-1])
        self.interface: Interface = self.mcp

    def call(self, operation: str, /, **arguments: object) -> Data:
        call = Call(self.key, operation, arguments)
        return self.interface.data(call, self.load.one(self.interface.request(call)))

    def request(self, operation: str, /, **arguments: object) -> bytes:
        return self.interface.request(Call(self.key, operation, arguments))

    def get(self, path: str, status: int = 200) -> bytes:
        return self.send(self.load.request("GET", path, self.browser), status)

    def post(self, path: str, status: int = 303, /, **fields: object) -> bytes:
        headers = self.browser | {"Content-Type": "application/x-www-form-urlencoded"}
        return self.send(self.load.request("POST", path, headers, urlencode(fields).encode()), status)

    def send(self, request: bytes, status: int = 200) -> bytes:
        answer = self.load.one(request)
        expect(f"the status of {request[: request.index(b' HTTP/')]!r:.80}", answer.status, status)
        return answer.body

    def begin_upload(self, data: bytes) -> tuple[str, bytes]:
        """The upload's id, and the request that carries its bytes."""
        begun = self.call("file_upload_begin", name=f"{uuid4()}.bin", size=len(data))
        path = urlsplit(begun["upload_url"]).path
        return begun["upload_id"], self.load.request("PUT", path, begun["upload_headers"], data)

    def upload(self, data: bytes) -> Data:
        upload_id, put = self.begin_upload(data)
        self.send(put)
        return self.call("file_upload_complete", upload_id=upload_id)

    @contextmanager
    def stream(self, method: str, path: str, headers: Mapping[str, str] = {}) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(self._address.netloc, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, headers=dict(headers or self.browser))
            with connection.getresponse() as response:
                expect(f"the status of {path}", response.status, 200)
                yield response

    def vanish(self, sent: bytes, seconds: float, reset: bool) -> None:
        """Send this, read nothing, and go away after so long."""
        with socket.create_connection((self._address.hostname, self._address.port or 80)) as line:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
            line.sendall(sent)
            time.sleep(seconds)

    def close(self) -> None:
        self.load.close()
