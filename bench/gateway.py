"""Another MCP server's tool through the gateway and directly, and Ryvna beside servers that hang."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from subprocess import Popen

from . import servers
from .errors import BenchError, expect
from .interfaces import REVISIONS, Call, Mcp
from .load import PATIENCE_SECONDS, Answer, Load
from .results import Figure, figure, measure_path
from .rig import SETTLE_SECONDS, Rig
from .scenarios import SCENARIOS

_MOST_ROUND_TRIPS = 5
_AT_ONCE, _WAIT_SECONDS = 16, 0.1
_HUNG = 10
_UPSTREAM = [sys.executable, "-P", str(Path(__file__).with_name("upstream.py"))]
_TOOL = "mcp__bench__echo"
# Leaves a file once it has been spoken to, never answers, and ends when Ryvna does.
_HANG = 'while read -r line; do : > "$0"; done'


def measure_gateway(rig: Rig, server: servers.Server) -> list[Figure]:
    with (
        rig.apart(server.folder / "gateway", _listed("bench", _UPSTREAM)) as (rig, server),
        servers.piped(_UPSTREAM) as upstream,
    ):
        client, mcp = rig.clients[0], Mcp(Load(server.url), REVISIONS[-1])
        servers.grant(server.folder, client.key, "bench")
        rig.interface, direct = mcp, []
        for count in rig.rounds():
            calls = [client.call(_TOOL, text=f"Call {number}") for number in range(count)]
            expect("the echoes", rig.timed([calls]), [[call.arguments for call in calls]])
            direct.append(median(_directly(upstream, mcp, call) for call in calls))
        del direct[0]
        through = [median(one.ryvna.latencies) for one in rig.measured]
        floors = [median(one.floor.latencies) for one in rig.measured]
        added = median((ours - own) / floor for ours, own, floor in zip(through, direct, floors, strict=True))
        waits = [[client.call(_TOOL, text="Later", wait_seconds=_WAIT_SECONDS)] for _ in range(_AT_ONCE)]
        at_once = median(rig.timed_alone(waits).seconds for _ in range(rig.options.rounds))
    title = f"{_AT_ONCE} calls at once of a tool that waits {1000 * _WAIT_SECONDS:g} ms"
    return [
        figure("gateway_direct", "Another server's tool, called directly", 1000 * median(direct), "ms"),
        figure("gateway_through", "The same through the gateway", 1000 * median(through), "ms"),
        figure("gateway_added", "Added by the gateway", added, "floor round trips", _MOST_ROUND_TRIPS),
        # Any two that took turns would need twice the wait.
        figure("gateway_at_once", title, 1000 * at_once, "ms", 2000 * _WAIT_SECONDS),
    ]


def measure_hung(rig: Rig, server: servers.Server) -> list[Figure]:
    ready, inbox = [], []
    for number in range(rig.options.rounds):
        order = (0, _HUNG)[:: -1 if number % 2 else 1]
        turns = {hung: _turn(rig, server.folder / f"hung-{number}-{hung}", hung) for hung in order}
        ready.append(turns[_HUNG][0] / turns[0][0])
        inbox.append(turns[_HUNG][1] / turns[0][1])
    return [
        figure("hung_ready", f"Time to ready with {_HUNG} hung servers, over none", median(ready), "times"),
        figure("hung_inbox", f"Inbox ratio with {_HUNG} hung servers, over none", median(inbox), "times"),
    ]


def _directly(upstream: Popen[bytes], mcp: Mcp, call: Call) -> float:
    assert upstream.stdin and upstream.stdout
    line = mcp.message(call, "echo") + b"\n"
    started = time.perf_counter()
    upstream.stdin.write(line)
    upstream.stdin.flush()
    answer = Answer(b"HTTP/1.1 200", upstream.stdout.readline(), started, time.perf_counter())
    expect("the direct echo", mcp.data(call, answer), call.arguments)
    return answer.seconds


def _turn(rig: Rig, folder: Path, hung: int) -> tuple[float, float]:
    """A fresh server's time to ready, and its inbox ratio."""
    marks = [folder / f"hung{number}" for number in range(hung)]
    settings = "".join(_listed(mark.name, ["sh", "-c", _HANG, str(mark)]) for mark in marks)
    with rig.apart(folder, settings) as (rig, server):
        deadline = time.perf_counter() + PATIENCE_SECONDS
        while not all(mark.exists() for mark in marks):
            if time.perf_counter() > deadline:
                raise BenchError("Ryvna did not speak to the servers that were to hang.")
            time.sleep(SETTLE_SECONDS)
        rig.options = replace(rig.options, seconds=rig.options.seconds / 3)
        inbox = measure_path(rig, SCENARIOS["inbox"], Mcp(Load(server.url), REVISIONS[-1]))
        return server.ready_seconds, inbox.ratio


def _listed(name: str, command: list[str]) -> str:
    program, arguments = (json.dumps(part, ensure_ascii=False) for part in (command[0], command[1:]))
    return f"[mcp.servers.{name}]\ncommand = {program}\nargs = {arguments}\ntier_override = 't0'\n"
