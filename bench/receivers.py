"""A real `ryvna channel serve`, and a crowd of receivers that only wait."""

import json
import select
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from statistics import median
from subprocess import Popen

from ryvna.core.limits import LONGEST_WAIT_SECONDS

from . import machine, servers, text
from .errors import BenchError, expect
from .interfaces import REVISIONS, Call, Data, Mcp
from .load import PATIENCE_SECONDS, Load
from .results import Figure, figure
from .rig import SETTLE_SECONDS, Rig
from .servers import Server

_MOST_ROUND_TRIPS = 10
_EVENTS_A_ROUND = 25
_MOST_CALLS_A_MINUTE = 4
# Long enough to hold a minute in which two waits and two heartbeats fall together.
_IDLE_SECONDS = 120
_CROWD = 500
_MOST_EXTRA_MB = 50
_MOST_SLOWDOWN = 1.1
_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


def measure_channel(rig: Rig, server: Server) -> list[Figure]:
    with rig.apart(server.folder / "channel") as (rig, server):
        sender, reader = rig.clients[0], rig.clients[0].peer
        rig.interface = Mcp(Load(server.url), REVISIONS[-1])
        # So that the floor has a page of one to return.
        rig.each(
            [reader.call("connection_message_send", to=sender.id, body=text.sentence(rig.random, 8, 20))]
        )
        with _channel(server, reader.key) as channel:
            rounds = []
            for _ in range(1 + rig.options.rounds):
                ours = median(_seconds_to_event(rig, channel) for _ in range(_EVENTS_A_ROUND))
                rig.timed([[sender.call("connection_inbox_get") for _ in range(_EVENTS_A_ROUND)]])
                rounds.append((ours, median(rig.measured[-1].floor.latencies)))
    del rounds[0]
    title, trips = "Sent to the channel's event", median(ours / floor for ours, floor in rounds)
    return [
        figure("channel", title, 1000 * median(ours for ours, _ in rounds), "ms"),
        figure("channel_ratio", f"{title}, in floor round trips", trips, "times", _MOST_ROUND_TRIPS),
    ]


def measure_idle_receiver(rig: Rig, server: Server) -> list[Figure]:
    with rig.apart(server.folder / "idle") as (rig, server), _channel(server, rig.clients[0].key):
        totals = []
        for _ in range(1 + _IDLE_SECONDS):
            totals.append(_metric(server, "ryvna_calls_total"))
            time.sleep(1)
        _until_waiting(server, 1)
    busiest = max(later - earlier for earlier, later in zip(totals, totals[60:], strict=False))
    return [figure("idle_calls", "An idle receiver's busiest minute", busiest, "calls", _MOST_CALLS_A_MINUTE)]


def measure_waiting(rig: Rig, server: Server) -> list[Figure]:
    with rig.apart(server.folder / "waiting") as (rig, server):
        keys = servers.make_keys(server.folder, _CROWD, "waiting")
        memory, ratios = [machine.memory_bytes(server.pid)], []
        for count in rig.rounds():
            # In this order, a machine that is speeding up or slowing down favours neither.
            alone = _seconds_of_other_calls(rig, count)
            with _crowd(rig, server, keys):
                crowded = _seconds_of_other_calls(rig, count) + _seconds_of_other_calls(rig, count)
                memory.append(machine.memory_bytes(server.pid))
            ratios.append(crowded / (alone + _seconds_of_other_calls(rig, count)))
    title, extra = f"{_CROWD} waiting receivers", (max(memory) - memory[0]) / 1e6
    return [
        figure("waiting_memory", f"{title}: extra memory", extra, "MB", _MOST_EXTRA_MB),
        figure("waiting_ratio", f"{title}: other calls take", median(ratios[1:]), "times", _MOST_SLOWDOWN),
    ]


@contextmanager
def _channel(server: Server, key: str) -> Iterator[Popen[bytes]]:
    profile = ["--config", str(server.folder / "profile" / "channel.json")]
    servers.run([servers.RYVNA, "channel", "login", "--url", server.url, "--key-stdin", *profile], {}, key)
    with servers.piped([servers.RYVNA, "channel", "serve", *profile]) as channel:
        _write(channel, id=0, method="initialize", params=_HELLO)
        _read(channel)
        _write(channel, method="notifications/initialized")
        _until_waiting(server, 1)
        yield channel


def _seconds_to_event(rig: Rig, channel: Popen[bytes]) -> float:
    sender, body = rig.clients[0], text.sentence(rig.random, 8, 20)
    time.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    (sent,) = rig.each([sender.call("connection_message_send", to=sender.peer.id, body=body)])
    event = _read(channel)["params"]
    seconds, which = time.perf_counter() - started, {"message_id": event["meta"]["message_id"]}
    found = which["message_id"], json.loads(event["content"].splitlines()[-1])["body"]
    expect("the channel's event", found, (sent["message_id"], body))
    _write(channel, id=body, method="tools/call", params={"name": "ryvna_received", "arguments": which})
    expect("whether the message was marked", _read(channel)["result"]["structuredContent"]["ok"], True)
    return seconds


def _write(channel: Popen[bytes], **message: object) -> None:
    assert channel.stdin
    channel.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    channel.stdin.flush()


def _read(channel: Popen[bytes]) -> Data:
    """Only one line is ever due, so none hides from `select` in the buffer."""
    assert channel.stdout
    if select.select([channel.stdout], [], [], PATIENCE_SECONDS)[0] and (line := channel.stdout.readline()):
        return dict(json.loads(line))
    raise BenchError("The channel stopped answering.")


@contextmanager
def _crowd(rig: Rig, server: Server, keys: list[str]) -> Iterator[None]:
    """Each key has a lease, and an inbox call held on a socket of its own."""
    (leases,) = rig.untimed([[Call(key, "connection_listen", {}) for key in keys]])

    def calls(operation: str, **arguments: object) -> list[Call]:
        return [
            Call(key, operation, {"receiver_lease_id": lease["receiver_lease_id"], **arguments})
            for key, lease in zip(keys, leases, strict=True)
        ]

    with closing(Load(server.url)) as load, ThreadPoolExecutor(1) as pool:
        waits = calls("connection_inbox_get", peek=True, wait_seconds=LONGEST_WAIT_SECONDS)
        held = pool.submit(load.run, [[Mcp(load, REVISIONS[-1]).request(call)] for call in waits])
        _until_waiting(server, len(keys))
        yield
        rig.untimed([calls("connection_listen", release=True)])
        ended = sum(b"RECEIVER_LEASE_EXPIRED" in answer.body for (answer,) in held.result())
        expect("how many calls were held until their lease was released", ended, len(keys))
    _until_waiting(server, 0)


def _seconds_of_other_calls(rig: Rig, count: int) -> float:
    """Half are sends and half are reads."""
    scripts = [
        [
            client.call("connection_message_send", to=client.peer.id, body="Is the build green?"),
            client.call("inbox_get"),
        ]
        * ((count + 1) // 2)
        for client in rig.clients
    ]
    rig.timed(scripts)
    return rig.measured[-1].ryvna.seconds


def _until_waiting(server: Server, calls: int) -> None:
    until = time.perf_counter() + PATIENCE_SECONDS
    while (found := _metric(server, "ryvna_waiting_calls")) != calls and time.perf_counter() < until:
        time.sleep(SETTLE_SECONDS)
    expect("how many calls are waiting", found, calls)


def _metric(server: Server, name: str) -> float:
    with closing(Load(server.url)) as load:
        answer = load.one(
            load.request("GET", "/metrics", {"Authorization": f"Bearer {server.metrics_token}"})
        )
    expect("the status of /metrics", answer.status, 200)
    return sum(float(line.split()[-1]) for line in answer.body.decode().splitlines() if line.startswith(name))
