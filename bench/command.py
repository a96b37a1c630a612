"""A small client command, against the least that any Python program which speaks HTTP must spend."""

import sys
import time
from collections.abc import Mapping, Sequence
from statistics import median

from ryvna.client import HTTP_LIBRARY

from . import servers
from .errors import expect
from .results import Figure, figure
from .rig import Rig

MOST_TIMES_THE_FLOOR = 1.5
_BODY = "[bench] Is the build green?"


def measure_command(rig: Rig, server: servers.Server) -> list[Figure]:
    sender, reader = rig.clients[0], rig.clients[0].peer
    rig.each([sender.call("connection_message_send", to=reader.id, body=_BODY)])
    settings = {"RYVNA_URL": server.url, "RYVNA_API_KEY": reader.key}
    turns = []
    for _ in range(1 + rig.options.rounds):
        printed, ours = _time([servers.RYVNA, "inbox"], settings)
        expect("whether `ryvna inbox` shows the message", _BODY in printed, True)
        turns.append((ours, _time([sys.executable, "-c", f"import {HTTP_LIBRARY}"], settings)[1]))
    del turns[0]  # It only warms the caches.
    ratio = median(ours / floor for ours, floor in turns)
    title = f"`ryvna inbox` over `import {HTTP_LIBRARY}`"
    return [
        figure("command", "`ryvna inbox`", 1000 * median(ours for ours, _ in turns), "ms"),
        figure("command_ratio", title, ratio, "times", MOST_TIMES_THE_FLOOR),
    ]


def _time(command: Sequence[str], settings: Mapping[str, str]) -> tuple[str, float]:
    started = time.perf_counter()
    return servers.run(command, settings), time.perf_counter() - started
