"""The curves as one SVG. It has no background, and colours that show on both white and black."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FLOOR = "Floor, for that page"
_GREY = "#777e87"
_LOOKS = (("#d9730d", "s"), ("#2f81f7", "o"), ("#1f9e6e", "^"), (_GREY, ""))


class Point(NamedTuple):
    path: str
    clients: int
    backlog: int
    rate: float
    p50_ms: float
    p99_ms: float


def draw(by_clients: Sequence[Point], by_backlog: Sequence[Point], target: Path) -> None:
    matplotlib.rc("text", color=_GREY)
    matplotlib.rc("font", size=10, **{"sans-serif": ["Helvetica", "Arial", "DejaVu Sans"]})
    matplotlib.rc("svg", fonttype="none", hashsalt="ryvna")
    figure = Figure((8, 4.8), layout="constrained")
    rates, latencies = figure.subplots(
        2, 2, sharex="col", sharey="row", gridspec_kw={"wspace": 0.06, "hspace": 0.08}
    )
    inboxes = f"Messages waiting in each inbox, with {by_backlog[0].clients} clients"
    _plot(rates[0], latencies[0], by_clients, "clients", "Clients at once")
    _plot(rates[1], latencies[1], by_backlog, "backlog", inboxes)
    rates[0].set_ylabel("Calls a second", color=_GREY)
    rates[0].set_ylim(0, 1.08 * max(point.rate for point in (*by_clients, *by_backlog)))
    rates[0].yaxis.set_major_formatter("{x:,.0f}")
    latencies[0].set_ylabel("Latency in ms: p50, dotted p99", color=_GREY)
    latencies[0].set_yscale("log")
    latencies[0].yaxis.set_major_formatter("{x:,g}")
    for axes in figure.axes:
        axes.spines[:].set_visible(False)
        axes.minorticks_off()
        axes.tick_params(colors=_GREY, length=0)
        axes.grid(axis="y", color=_GREY, alpha=0.25)
    figure.align_ylabels()
    figure.legend(handles=rates[0].lines, loc="outside upper center", ncols=len(_LOOKS), frameon=False)
    figure.savefig(target, format="svg", transparent=True, metadata={"Date": None})


def _plot(rates: Axes, latencies: Axes, points: Sequence[Point], against: str, label: str) -> None:
    steps = sorted({getattr(point, against) for point in points})
    for path, (colour, marker) in zip(dict.fromkeys(point.path for point in points), _LOOKS, strict=True):
        own = [point for point in points if point.path == path]
        rates.plot(steps, [point.rate for point in own], color=colour, marker=marker, ms=4, label=path)
        latencies.plot(steps, [point.p50_ms for point in own], color=colour, marker=marker, ms=4)
        if path != FLOOR:
            latencies.plot(steps, [point.p99_ms for point in own], ":", color=colour)
    latencies.set_xscale("log")
    latencies.set_xticks(steps, [f"{step:,}" for step in steps])
    latencies.set_xlabel(label, color=_GREY)
