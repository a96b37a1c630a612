"""The processes under test: a real `ryvna serve` on a fresh store, and the floor."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import msgspec

from ryvna.core.identity.records import DEFAULT_LIMITS

from .errors import BenchError
from .load import PATIENCE_SECONDS

_RYVNA = str(Path(sys.executable).with_name("ryvna"))
_PROJECT = Path(__file__).parent.parent
_URL = re.compile(r"(http://127\.0\.0\.1:\d+)\D")
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    ready_seconds: float


@contextmanager
def start_ryvna(folder: Path) -> Iterator[Server]:
    with _start("ryvna", [_RYVNA, "serve", "--port", "0"], folder) as server:
        yield server


@contextmanager
def start_floor(folder: Path) -> Iterator[Server]:
    with _start("floor", [sys.executable, "-m", "bench.floor"], folder) as server:
        yield server


def make_keys(folder: Path, number: int) -> list[str]:
    """API keys made with the operator's commands, spread evenly over as few accounts as will hold them."""
    handles = [f"bench{account}" for account in range(ceil(number / DEFAULT_LIMITS.connections))]
    for handle in handles:
        _command(folder, "account", "create", handle, "--email", f"{handle}@example.com")

    def make_key(client: int) -> str:
        handle, name = handles[client % len(handles)], f"client{client}"
        made = _command(folder, "key", "create", handle, "--label", name, "--alias", name, "--json")
        return str(msgspec.json.decode(made)["api_key"])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(make_key, range(number)))


def _environment(folder: Path) -> dict[str, str]:
    """Without the developer's own settings, which could point at real data."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RYVNA_")}
    return inherited | {"RYVNA_DATA_DIR": str(folder / "data"), "RYVNA_RATE_LIMIT": "0"}


def _command(folder: Path, *arguments: str) -> str:
    done = subprocess.run(
        [_RYVNA, *arguments],
        env=_environment(folder),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    if done.returncode:
        raise BenchError(f"`ryvna {' '.join(arguments)}` failed: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def _start(name: str, command: list[str], folder: Path) -> Iterator[Server]:
    """Run a server until the block ends. It is ready once it prints its URL."""
    log = folder / f"{name}.log"
    started = time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=_PROJECT, env=_environment(folder), stdout=output, stderr=subprocess.STDOUT
        )
    try:
        while not (url := _URL.search(log.read_text())):
            if process.poll() is not None or time.perf_counter() - started > PATIENCE_SECONDS:
                raise BenchError(f"The {name} process did not start:\n{log.read_text()}")
            time.sleep(_POLL_SECONDS)
        yield Server(url[1], process.pid, time.perf_counter() - started)
    finally:
        process.kill()  # Its store is thrown away, so there is nothing to shut down for.
        process.wait()
