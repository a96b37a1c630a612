"""Sends to connections whose webhook is healthy, dead or hanging, and to connections that have none."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Empty, SimpleQueue
from statistics import median
from threading import Thread
from typing import NamedTuple

from ryvna.core.wake.notices import PER_HOUR

from . import servers
from .errors import BenchError, expect
from .load import PATIENCE_SECONDS
from .results import Figure, figure
from .rig import Client, Rig
from .servers import Server

_KINDS = ("no", "a healthy", "a dead", "a hanging")
_BACKLOG = 1024
# For the attempts that were under way to end.
_DRAIN_SECONDS = 0.05


class _Turn(NamedTuple):
    # Sends a second, while each makes a notice and once notices merge.
    rate: float
    merging_rate: float
    others_notice_seconds: float


class _Webhook(HTTPServer):
    request_queue_size = _BACKLOG

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.woken: SimpleQueue[str] = SimpleQueue()

    def expect(self, connection_ids: list[str]) -> None:
        try:
            woken = [self.woken.get(timeout=PATIENCE_SECONDS) for _ in connection_ids]
        except Empty:
            raise BenchError("A wake notice did not arrive.") from None
        expect("whose notices arrived", sorted(woken), sorted(connection_ids))


class _Handler(BaseHTTPRequestHandler):
    server: _Webhook

    def do_POST(self) -> None:
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")
        self.server.woken.put(notice["data"]["connection_id"])


def measure_notices(rig: Rig, server: Server) -> list[Figure]:
    turns: dict[str, list[_Turn]] = {kind: [] for kind in _KINDS}
    with rig.apart(server.folder / "notices") as (rig, server), _webhook() as healthy, _webhook() as others:
        for number in range(1 + rig.options.rounds):
            for kind in _KINDS[:: -1 if number % 2 else 1]:
                turns[kind].append(_turn(rig, server, f"{kind.split()[-1]}{number}", kind, healthy, others))

    def over(name: str, title: str, kind: str, base: str, field: str = "rate") -> Figure:
        pairs = list(zip(turns[kind], turns[base], strict=True))[1:]
        ratio = median(getattr(ours, field) / getattr(theirs, field) for ours, theirs in pairs)
        return figure(f"notices_{name}", f"{title} with {kind} target, over {base} target", ratio, "times")

    return [
        over("dead", "Send rate", "a dead", "a healthy"),
        over("hanging", "Send rate", "a hanging", "a healthy"),
        over("healthy", "Send rate", "a healthy", "no"),
        over("merging", "Past the budget: send rate", "a healthy", "no", "merging_rate"),
        *(
            figure(
                f"notices_delay_{kind.split()[-1]}",
                f"Another connection's notice, after sends with {kind} target",
                1000 * median(turn.others_notice_seconds for turn in turns[kind][1:]),
                "ms",
            )
            for kind in _KINDS
        ),
    ]


def _turn(rig: Rig, server: Server, name: str, kind: str, healthy: _Webhook, others: _Webhook) -> _Turn:
    """On new connections, since each has only so many notices an hour."""
    stranger = rig.with_keys(servers.make_keys(server.folder, 2, f"other-{name}-")).clients[0]
    servers.set_webhook(server.folder, [stranger.peer.key], others.url)
    rig = rig.with_keys(servers.make_keys(server.folder, max(2, rig.options.clients), f"{name}-"))
    readers = [client.peer for client in rig.clients]
    # Bound, so that the port is nobody else's. It refuses, or if it listens it never answers.
    with socket.socket() as broken:
        broken.bind(("127.0.0.1", 0))
        if kind == "a hanging":
            broken.listen(_BACKLOG)
        url = healthy.url if kind == "a healthy" else f"http://127.0.0.1:{broken.getsockname()[1]}/"
        servers.set_webhook(server.folder, [each.key for each in readers], None if kind == "no" else url)
        rate = _send_rate(rig, rig.clients, PER_HOUR)
        started = time.perf_counter()
        _send_rate(rig, [stranger], 1)
        others.expect([stranger.peer.id])
        delay = time.perf_counter() - started
        if kind == "a healthy":
            healthy.expect([each.id for each in readers] * PER_HOUR)
        merging_rate = _send_rate(rig, rig.clients, PER_HOUR)
        servers.set_webhook(server.folder, [each.key for each in readers], None)
    time.sleep(_DRAIN_SECONDS)
    return _Turn(rate, merging_rate, delay)


def _send_rate(rig: Rig, senders: list[Client], count: int) -> float:
    sends = [each.call("connection_message_send", to=each.peer.id, body="Is it green?") for each in senders]
    return rig.timed_alone([[send] * count for send in sends]).rate


@contextmanager
def _webhook() -> Iterator[_Webhook]:
    with _Webhook() as webhook:
        Thread(target=webhook.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield webhook
        finally:
            webhook.shutdown()
