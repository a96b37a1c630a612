"""What a scenario works with: clients, untimed calls to set the scene, and timed rounds against the floor."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from random import Random
from secrets import token_urlsafe

import msgspec

from . import servers
from .errors import BenchError, expect
from .interfaces import Call, Data, Interface, Rest
from .load import Answer, Load

# A script is one client's calls, made one after another.
Scripts = Sequence[Sequence[Call]]

_WARM_UP_CALLS = 5
_MAX_ROUND_CALLS = 5_000
# Long enough for an idle server to take in a call and start to wait.
SETTLE_SECONDS = 0.005


@dataclass(frozen=True)
class Options:
    clients: int = 16
    seconds: float = 3
    rounds: int = 7
    memories: int = 10_000
    contacts: int = 200
    mebibytes: int = 100


@dataclass(eq=False)
class Client:
    """One connection of an account. It writes to `peer`, and is the only one who does."""

    key: str = field(repr=False)
    id: str
    account_id: str
    handle: str
    peer: "Client" = field(init=False, repr=False)

    def call(self, operation: str, **arguments: object) -> Call:
        given = {name: value for name, value in arguments.items() if value is not None}
        return Call(self.key, operation, given)


@dataclass(frozen=True)
class Timing:
    latencies: list[float]
    seconds: float
    client_cpu_seconds: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


@dataclass(frozen=True)
class Round:
    ryvna: Timing
    floor: Timing


class Rig:
    def __init__(self, ryvna: Load, floor: Load, rest: Interface, keys: list[str], options: Options) -> None:
        self._ryvna, self._floor, self._rest = ryvna, floor, rest
        self.interface = rest
        self.options = options
        self.random = Random(1)
        self.measured: list[Round] = []
        self.clients = self._introduce(keys)[: options.clients]
        # For each of the people who are contacts of every client's account, their API key by handle.
        self.contacts: dict[str, str] = {}

    def with_keys(self, keys: list[str]) -> "Rig":
        return Rig(self._ryvna, self._floor, self._rest, keys, self.options)

    @contextmanager
    def apart(
        self, folder: Path, settings: str = "", program: Sequence[str] = (servers.RYVNA,)
    ) -> Iterator[tuple["Rig", servers.Server]]:
        """A rig on another fresh server, which has metrics."""
        (folder / "data").mkdir(0o700, parents=True)
        (folder / "data" / "ryvna.toml").write_text(settings, encoding="utf-8")
        with (
            servers.start_ryvna(folder, token_urlsafe(32), program) as server,
            closing(Load(server.url)) as load,
        ):
            keys = servers.make_keys(folder, max(2, self.options.clients))
            yield Rig(load, self._floor, Rest(load), keys, self.options), server

    def clients_of_one_account(self) -> list[Client]:
        """As many clients as the rig has, sharing keys if they must."""
        own = [client for client in self.clients if client.account_id == self.clients[0].account_id]
        return [own[place % len(own)] for place in range(len(self.clients))]

    def untimed(self, scripts: Scripts) -> list[list[Data]]:
        """Set the scene, or look at it afterwards."""
        requests = [[self._rest.request(call) for call in script] for script in scripts]
        return _read(self._rest, scripts, self._ryvna.run(requests))

    def each(self, calls: Sequence[Call]) -> list[Data]:
        """Untimed calls, all at once."""
        return [data for (data,) in self.untimed([[call] for call in calls])]

    def rounds(self) -> Iterator[int]:
        """How many calls each client makes in each round. The first only warms up and gauges the pace."""
        self.measured = []
        count = _WARM_UP_CALLS
        for _ in range(1 + self.options.rounds):
            yield count
            last = self.measured[-1].ryvna
            fitting = count * self.options.seconds / self.options.rounds / last.seconds
            count = max(1, round(min(fitting, count * _MAX_ROUND_CALLS / len(last.latencies))))
        del self.measured[0]

    def timed(self, scripts: Scripts) -> list[list[Data]]:
        """One round: Ryvna answers the scripts, then the floor answers the same requests."""
        requests = [[self.interface.request(call) for call in script] for script in scripts]
        answers, timing = _time(self._ryvna, requests)
        data = _read(self.interface, scripts, answers)
        self.measured.append(Round(timing, self._time_floor(requests, answers)))
        return data

    def timed_alone(self, scripts: Scripts) -> Timing:
        """Without the floor, and not as a round."""
        requests = [[self.interface.request(call) for call in script] for script in scripts]
        answers, timing = _time(self._ryvna, requests)
        _read(self.interface, scripts, answers)
        return timing

    def timed_wakes(self, pairs: Iterator[tuple[Call, Call]]) -> Iterator[list[Data]]:
        """One round of a call that waits and a call that wakes it, timed from the second to the first's end.

        Yields the two results of each pair, so that the scenario can tidy up before the next.
        """
        waits, woken, latencies = [], [], []
        started, cpu_seconds = time.perf_counter(), 0.0
        for pair in pairs:
            requests = [[self.interface.request(call)] for call in pair]
            cpu_started = time.process_time()
            (wait,), (wake,) = self._ryvna.run(requests, SETTLE_SECONDS)
            cpu_seconds += time.process_time() - cpu_started
            waits += requests[0]
            woken.append(wait)
            latencies.append(wait.answered_at - wake.asked_at)
            yield [self.interface.data(call, answer) for call, answer in zip(pair, (wait, wake), strict=True)]
        timing = Timing(latencies, time.perf_counter() - started, cpu_seconds)
        self.measured.append(Round(timing, self._time_floor([waits], [woken])))

    def _time_floor(self, requests: list[list[bytes]], answers: list[list[Answer]]) -> Timing:
        given = sorted((answer.status, answer.content_type, answer.body) for answer in chain(*answers))
        self._floor.one(self._floor.request("PUT", "/floor/answers", {}, msgspec.msgpack.encode(given)))
        echoes, timing = _time(self._floor, requests)
        expect(
            "the floor", sorted((echo.status, echo.content_type, echo.body) for echo in chain(*echoes)), given
        )
        return timing

    def _introduce(self, keys: list[str]) -> list[Client]:
        """Find out whose each key is, and join the connections of each account in a ring."""
        accounts: defaultdict[str, list[Client]] = defaultdict(list)
        for key, data in zip(keys, self.each([Call(key, "account_get", {}) for key in keys]), strict=True):
            account = data["account"]
            client = Client(
                key, data["connection"]["connection_id"], account["account_id"], account["handle"]
            )
            accounts[client.account_id].append(client)
        for ring in accounts.values():
            if len({client.id for client in ring}) < max(2, len(ring)):
                raise BenchError(
                    "Each key must be of its own connection, and each account needs two or more."
                )
            for client, peer in zip(ring, ring[1:] + ring[:1], strict=True):
                client.peer = peer
        return list(chain(*accounts.values()))


def _time(load: Load, requests: list[list[bytes]]) -> tuple[list[list[Answer]], Timing]:
    started, cpu_started = time.perf_counter(), time.process_time()
    answers = load.run(requests)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    return answers, Timing([answer.seconds for answer in chain(*answers)], seconds, cpu_seconds)


def _read(interface: Interface, scripts: Scripts, answers: list[list[Answer]]) -> list[list[Data]]:
    return [list(map(interface.data, script, got)) for script, got in zip(scripts, answers, strict=True)]
