"""What a backup costs the clients that are busy meanwhile, and how much memory it takes."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from uuid import uuid4

from . import filling, machine, servers
from .errors import expect
from .results import Figure, figure
from .rig import Rig, Timing

_MOST_PERCENT_LOST = 50
_MOST_MEMORY_GROWTH = 1.1
_ROUNDS = 3


def measure_backup(rig: Rig, server: servers.Server) -> list[Figure]:
    _, small = _measure(rig, server.folder / "backup-small", 1, 1)
    lost, large = _measure(rig, server.folder / "backup-large", 10, min(_ROUNDS, rig.options.rounds))
    return [
        figure("backup_cost", "During a backup: rate lost", 100 * lost, "%", _MOST_PERCENT_LOST),
        figure("backup_memory", "A backup's peak memory", large / 1e6, "MB"),
        figure(
            "backup_growth",
            "That, over a store a tenth the size",
            large / small,
            "times",
            _MOST_MEMORY_GROWTH,
        ),
    ]


def _measure(rig: Rig, folder: Path, scale: int, rounds: int) -> tuple[float, int]:
    """The share of their rate that the clients lose, and the backup's peak memory."""
    with rig.apart(folder) as (own, _):
        filling.fill(folder, max(1, scale * rig.options.memories // 10), rig.random)
        filling.add_uploads(folder, scale, rig.random.randbytes(rig.options.mebibytes << 20))
        _rate(own, lambda: False)
        turns = [_turn(own, folder) for _ in range(rounds)]
    shutil.rmtree(folder)
    return median(lost for lost, _ in turns), max(peak for _, peak in turns)


def _turn(rig: Rig, folder: Path) -> tuple[float, int]:
    until = time.perf_counter() + rig.options.seconds / _ROUNDS
    usual, peaks = _rate(rig, lambda: time.perf_counter() < until), [0]
    command = [servers.RYVNA, "backup", "--data-dir", str(folder / "data"), str(folder / "backups")]
    with servers.piped(command) as backup:

        def is_running() -> bool:
            with suppress(IndexError):  # It has just ended.
                peaks.append(machine.memory_bytes(backup.pid))
            return backup.poll() is None

        meanwhile = _rate(rig, is_running)
    expect("the status of `ryvna backup`", backup.returncode, 0)
    shutil.rmtree(folder / "backups")
    return 1 - meanwhile / usual, max(peaks)


def _rate(rig: Rig, go_on: Callable[[], bool]) -> float:
    """Each client sends and reads in turns. A call that fails stops the run."""
    timings: list[Timing] = []
    while not timings or go_on():
        scripts = [
            [
                each.call(
                    "connection_message_send",
                    to=each.peer.id,
                    body="Is the build green?",
                    idempotency_key=str(uuid4()),
                ),
                each.call("connection_inbox_get", limit=1),
            ]
            for each in rig.clients
        ]
        timings.append(rig.timed_alone(scripts))
    return sum(len(each.latencies) for each in timings) / sum(each.seconds for each in timings)
