"""From timed rounds to figures. These records are also the JSON report."""

import time
from collections.abc import Sequence
from math import ceil
from statistics import median

import msgspec

from . import machine
from .interfaces import Interface
from .rig import Options, Rig
from .scenario import Scenario
from .servers import Server


class PathResult(msgspec.Struct):
    path: str
    title: str
    interface: str
    by_latency: bool
    calls: int
    calls_per_second: float | None
    p50_ms: float
    p99_ms: float
    floor_calls_per_second: float
    floor_p50_ms: float
    ratio: float
    round_ratios: list[float]
    target: float | None
    met: bool | None
    # The load client's share of one core, against whichever of the two kept it busier.
    client_cpu: float


class Figure(msgspec.Struct):
    name: str
    title: str
    value: float
    unit: str
    at_most: float | None
    met: bool | None


class Report(msgspec.Struct):
    machine: str
    mcp_revision: str
    options: Options
    # Neither is known of a server that was already running.
    disk_sync_ms: float | None
    figures: list[Figure]
    paths: list[PathResult]


def measure_path(rig: Rig, scenario: Scenario, interface: Interface) -> PathResult:
    rig.interface = interface
    scenario.run(rig)
    ours, floors = [one.ryvna for one in rig.measured], [one.floor for one in rig.measured]
    latencies = [latency for timing in ours for latency in timing.latencies]
    ratios = [
        median(one.ryvna.latencies) / median(one.floor.latencies)
        if scenario.by_latency
        else one.ryvna.rate / one.floor.rate
        for one in rig.measured
    ]
    ratio = median(ratios)
    target = scenario.targets.get(interface.name) if scenario.standard(rig.options) else None
    return PathResult(
        path=scenario.name,
        title=scenario.title,
        interface=interface.name,
        by_latency=scenario.by_latency,
        calls=len(latencies),
        calls_per_second=None if scenario.by_latency else median(timing.rate for timing in ours),
        p50_ms=percentile_ms(latencies, 50),
        p99_ms=percentile_ms(latencies, 99),
        floor_calls_per_second=median(timing.rate for timing in floors),
        floor_p50_ms=percentile_ms([latency for timing in floors for latency in timing.latencies], 50),
        ratio=ratio,
        round_ratios=ratios,
        target=target,
        met=None if target is None else ratio < target if scenario.by_latency else ratio >= target,
        client_cpu=max(
            sum(timing.client_cpu_seconds for timing in side) / sum(timing.seconds for timing in side)
            for side in (ours, floors)
        ),
    )


def measure_idle(server: Server, seconds: float) -> list[Figure]:
    before = machine.written_bytes(server.pid)
    time.sleep(seconds)
    written = machine.written_bytes(server.pid) - before
    return [
        figure("ready", "Time to ready", server.ready_seconds, "s", 1.5),
        figure("memory", "Memory when idle", machine.memory_bytes(server.pid) / 1e6, "MB", 100),
        figure("written", f"Written in {seconds:g} idle seconds", written, "bytes", 0),
    ]


def figure(name: str, title: str, value: float, unit: str, at_most: float | None = None) -> Figure:
    return Figure(name, title, value, unit, at_most, None if at_most is None else value <= at_most)


def percentile_ms(seconds: Sequence[float], percent: int) -> float:
    return 1000 * sorted(seconds)[ceil(len(seconds) * percent / 100) - 1]
