"""The executable, side by side with the installed package."""

import platform
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

from . import servers
from .errors import BenchError
from .interfaces import REVISIONS, Mcp
from .load import Load
from .results import Figure, figure, measure_path
from .rig import Rig
from .scenarios import SCENARIOS

_BUILT = Path(__file__).parents[1] / "dist" / f"ryvna-linux-{platform.machine()}"
_READY_SECONDS = 3


def measure_binary(rig: Rig, server: servers.Server) -> list[Figure]:
    if not _BUILT.exists():
        raise BenchError("There is no executable. Run `make binary`.")
    first, ready, slower, command = [], [], [], []
    for number in range(rig.options.rounds):
        folder = server.folder / f"binary-{number}"
        executable = ["env", f"RYVNA_UNPACK_DIR={folder / 'unpacked'}", str(_BUILT)]
        with rig.apart(folder / "first", program=executable) as (_, unpacking):
            first.append(unpacking.ready_seconds)
        programs = [("executable", executable), ("package", [servers.RYVNA])][:: -1 if number % 2 else 1]
        turns = {name: _turn(rig, folder / name, program) for name, program in programs}
        ours, package = turns["executable"], turns["package"]
        ready.append(ours[0])
        slower.append(package[1] / ours[1])
        command.append(ours[2] / package[2])
    return [
        figure("binary_first_ready", "Executable: ready, first start", median(first), "s", _READY_SECONDS),
        figure("binary_ready", "Executable: ready, later starts", median(ready), "s", _READY_SECONDS),
        figure(
            "binary_inbox", "Inbox ratio of the package over the executable's", median(slower), "times", 1.1
        ),
        figure("binary_command", "`ryvna inbox`: the executable over the package", median(command), "times"),
        figure("binary_size", "Executable: size", _BUILT.stat().st_size / 1e6, "MB"),
    ]


def _turn(rig: Rig, folder: Path, program: list[str]) -> tuple[float, float, float]:
    """A fresh server's time to ready, its inbox ratio, and the seconds that a client command takes."""
    with rig.apart(folder, program=program) as (own, server), closing(Load(server.url)) as load:
        own.options = replace(own.options, seconds=own.options.seconds / 3)
        ratio = measure_path(own, SCENARIOS["inbox"], Mcp(load, REVISIONS[-1])).ratio
        started = time.perf_counter()
        servers.run([*program, "inbox"], {"RYVNA_URL": server.url, "RYVNA_API_KEY": own.clients[0].key})
        return server.ready_seconds, ratio, time.perf_counter() - started
