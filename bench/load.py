"""The load client: keep-alive HTTP/1.1 on plain sockets, one request in flight on each.

While the clock runs it only sends ready-made bytes and finds the end of each answer. Requests are
built before and answers are checked after, which leaves the processor to the server.
"""

import re
import selectors
import socket
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from .errors import BenchError

PATIENCE_SECONDS = 60
# Well short of any server's keep-alive timeout, so that no request races with a close.
_REUSE_SECONDS = 3
_READ_BYTES = 64 * 1024

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_TYPE = re.compile(rb"\r\ncontent-type: *([^\r]*)", re.IGNORECASE)
_CLOSE = re.compile(rb"\r\nconnection: *close", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Answer:
    head: bytes
    body: bytes
    asked_at: float
    answered_at: float

    @property
    def status(self) -> int:
        return int(self.head.split()[1])

    @property
    def content_type(self) -> bytes:
        return found[1] if (found := _TYPE.search(self.head)) else b""

    @property
    def seconds(self) -> float:
        return self.answered_at - self.asked_at


class _Line:
    """One client's connection."""

    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.asked_at = 0.0
        self.received = bytearray()

    def open(self, address: tuple[str, int]) -> socket.socket:
        if self.socket is None or time.perf_counter() - self.asked_at > _REUSE_SECONDS:
            self.close()
            self.socket = socket.create_connection(address, PATIENCE_SECONDS)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.socket

    def take(self, chunk: bytes) -> Answer | None:
        """The answer, if this chunk completes it."""
        if not chunk:
            raise BenchError("The server closed a connection without answering.")
        self.received += chunk
        start = self.received.find(b"\r\n\r\n") + 4
        if start < 4:
            return None
        head = bytes(self.received[:start])
        if not (length := _LENGTH.search(head)):
            raise BenchError(f"An answer has no Content-Length: {head!r:.300}")
        if len(self.received) < start + int(length[1]):
            return None
        answer = Answer(head, bytes(self.received[start:]), self.asked_at, time.perf_counter())
        self.received.clear()
        return answer

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None
        self.received.clear()


class Load:
    """Any number of clients of one server."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.hostname:
            raise BenchError("The URL must start with http://, since the load client speaks no TLS.")
        self._address = (parts.hostname, parts.port or 80)
        self._host = parts.netloc
        self._lines: defaultdict[int, _Line] = defaultdict(_Line)

    def request(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
        fields = {"Host": self._host, **headers} | ({"Content-Length": str(len(body))} if body else {})
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        return "\r\n".join([*lines, "", ""]).encode() + body

    def run(self, scripts: Sequence[Sequence[bytes]], stagger_seconds: float = 0) -> list[list[Answer]]:
        """Play each script on its own connection, all at once or started `stagger_seconds` apart."""
        answers: list[list[Answer]] = [[] for _ in scripts]
        with selectors.DefaultSelector() as selector:

            def ask(client: int) -> None:
                line, script, done = self._lines[client], scripts[client], len(answers[client])
                if done < len(script):
                    connection = line.open(self._address)
                    selector.register(connection, selectors.EVENT_READ, (client, connection))
                    line.asked_at = time.perf_counter()
                    connection.sendall(script[done])

            for client in range(len(scripts)):
                if client and stagger_seconds:
                    time.sleep(stagger_seconds)
                ask(client)
            while selector.get_map():
                if not (ready := selector.select(PATIENCE_SECONDS)):
                    raise BenchError(f"The server gave no answer for {PATIENCE_SECONDS} seconds.")
                for key, _ in ready:
                    client, connection = key.data
                    if answer := self._lines[client].take(connection.recv(_READ_BYTES)):
                        answers[client].append(answer)
                        selector.unregister(connection)
                        if _CLOSE.search(answer.head):
                            self._lines[client].close()
                        ask(client)
        return answers

    def one(self, request: bytes) -> Answer:
        return self.run([[request]])[0][0]

    def close(self) -> None:
        for line in self._lines.values():
            line.close()
