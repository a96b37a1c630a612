"""Each path is timed on the two stores in turns, and becomes a row."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from statistics import median
from typing import TypeVar

import msgspec

from ..command import MOST_TIMES_THE_FLOOR
from ..errors import expect
from ..interfaces import REVISIONS, Interface, Mcp, McpMethod, Rest
from ..pages import MOST_GROWTH
from ..rig import Client, Round
from . import commands
from .cases import METHODS, ORDINARY, Case, Scene
from .stores import Stand

T = TypeVar("T")
Stands = tuple[Stand, Stand]

CALLS_A_TURN = 6


class Row(msgspec.Struct):
    path: str
    over: str
    # For each call on the large store.
    ms: float
    growth: float
    most_growth: float | None
    # The share of the floor's rate on each store, and the least that each may be.
    small: float | None = None
    large: float | None = None
    target: float | None = None
    small_only: bool = False

    @property
    def margin(self) -> float | None:
        """How far it is inside its nearest target. Below 1 is a miss."""
        shares = (self.small,) if self.small_only else (self.small, self.large)
        margins = [share / self.target for share in shares if share and self.target]
        return min(margins + ([self.most_growth / self.growth] if self.most_growth else []), default=None)


def short_row(stands: Stands, case: Case, over: str) -> Row:
    def turn(stand: Stand, interface: Interface) -> Round:
        _play(stand, interface, case, stand.rig.clients, None)
        return stand.rig.measured.pop()

    small, large = _in_turns(stands, *(partial(turn, one, _interface(one, case, over)) for one in stands))
    shares = [median(one.ryvna.rate / one.floor.rate for one in side) for side in (small, large)]
    # REST is held to what any call must do, or to less where MCP is.
    target = case.target if over == "mcp" else min(case.target, ORDINARY)
    return Row(
        f"`{case.operation}` {case.way}".strip(),
        over,
        1000 / median(one.ryvna.rate for one in large),
        _ratio([one.ryvna.seconds for one in large], [one.ryvna.seconds for one in small]),
        case.growth,
        shares[0],
        shares[1],
        target,
        case.small_only,
    )


def long_row(stands: Stands, case: Case, over: str) -> Row:
    """One client, on the large store. Here growth is from a tenth of the longest input to the whole."""
    stand, longest = stands[1], case.longest
    interface = _interface(stand, case, over)

    def turn(characters: int) -> float:
        _play(stand, interface, case, stand.rig.clients[:1], characters, calls=2)
        return median(stand.rig.measured.pop().ryvna.latencies)

    tenth, whole = _in_turns(stands, partial(turn, longest // 10), partial(turn, longest))
    title = f"`{case.operation}`, {longest:,} characters"
    return Row(title, over, 1000 * median(whole), _ratio(whole, tenth), 10)


def page_row(stands: Stands, path: str) -> Row:
    small, large = _in_turns(stands, *(partial(one.site.seconds, path) for one in stands))
    return Row(f"`{path}`", "page", 1000 * median(large), _ratio(large, small), MOST_GROWTH)


def command_row(stands: Stands, command: commands.Command) -> Row:
    runs = (partial(commands.seconds, command, one) for one in stands)
    small, large, floor = _in_turns(stands, *runs, partial(commands.floor_seconds, command))
    shares = _ratio(floor, small), _ratio(floor, large)
    title = f"`ryvna {command.name}`"
    return Row(
        title, "cli", 1000 * median(large), _ratio(large, small), None, *shares, 1 / MOST_TIMES_THE_FLOOR
    )


def _play(
    stand: Stand,
    interface: Interface,
    case: Case,
    clients: Sequence[Client],
    characters: int | None,
    calls: int = CALLS_A_TURN,
) -> None:
    scripts = [
        [
            client.call(case.operation, **case.arguments(Scene(stand, client, n + 1, characters)))
            for n in range(calls)
        ]
        for client in clients
    ]
    stand.rig.interface = interface
    for result in chain(*stand.rig.timed(scripts)):
        expect(f"whether {case.title} gives {case.shows}", bool(result[case.shows]), True)
        expect(f"whether {case.title} was a replay", result.get("replayed", False), False)


def _interface(stand: Stand, case: Case, over: str) -> Interface:
    load = stand.site.load
    return Rest(load) if over == "rest" else (McpMethod if case in METHODS else Mcp)(load, REVISIONS[-1])


def _in_turns(stands: Stands, *sides: Callable[[], T]) -> list[list[T]]:
    """The results of each side. The first round only warms up."""
    rounds = [[side() for side in sides] for _ in range(1 + stands[0].rig.options.rounds)]
    return [list(results) for results in zip(*rounds[1:], strict=True)]


def _ratio(these: Sequence[float], those: Sequence[float]) -> float:
    return median(this / that for this, that in zip(these, those, strict=True))
