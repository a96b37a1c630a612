"""Strangers flood the sign-in page, while the server's memory is watched and its owner carries on."""

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from statistics import median
from urllib.parse import urlencode

from . import machine, servers
from .errors import WrongAnswer, expect
from .load import Load
from .results import Figure, figure, percentile_ms
from .rig import Rig

# More than may wait for a hash, so that the rest are refused as fast as they can ask.
_STRANGERS = 32
# Two hashes at once, of 46 MiB each, and the connections.
_MOST_EXTRA_MB = 120
_SAMPLE_SECONDS = 0.002
_PASSWORD = "the owner's password"


def measure_flood(rig: Rig, server: servers.Server) -> list[Figure]:
    email = servers.set_password(server.folder, rig.clients[0].handle, _PASSWORD)
    memory_before = machine.memory_bytes(server.pid)
    with closing(Load(server.url)) as owner, ThreadPoolExecutor(3) as pool:
        device = _device_cookie(owner.one(_attempt(owner, email, _PASSWORD)).head)
        until = time.perf_counter() + rig.options.seconds
        flood = pool.submit(_flood, server, email, until)

        def peak_memory() -> int:
            samples = [memory_before]
            while wait([flood], _SAMPLE_SECONDS).not_done:
                samples.append(machine.memory_bytes(server.pid))
            return max(samples)

        def keep_signing_in() -> list[float]:
            answers = [owner.one(_attempt(owner, email, _PASSWORD, device))]
            while not flood.done():
                answers.append(owner.one(_attempt(owner, email, _PASSWORD, device)))
            expect("the statuses of the owner's sign-ins", {answer.status for answer in answers}, {303})
            return [answer.seconds for answer in answers]

        peak, sign_ins, latencies = pool.submit(peak_memory), pool.submit(keep_signing_in), list[float]()
        while not latencies or not flood.done():
            asked_at = time.perf_counter()
            rig.each([rig.clients[0].call("connection_inbox_get")])
            latencies.append(time.perf_counter() - asked_at)
        extra, title = (peak.result() - memory_before) / 1e6, "Sign-in flood"
        return [
            figure("flood_guesses", f"{title}: guesses", flood.result(), "calls"),
            figure("flood_memory", f"{title}: extra memory", extra, "MB", _MOST_EXTRA_MB),
            figure("flood_inbox_calls", f"{title}: inbox calls meanwhile", len(latencies), "calls"),
            figure("flood_inbox_p99", f"{title}: their p99", percentile_ms(latencies, 99), "ms"),
            figure("flood_sign_in", f"{title}: the owner's sign-in", 1000 * median(sign_ins.result()), "ms"),
        ]


def _flood(server: servers.Server, email: str, until: float) -> int:
    def guess(_: int) -> list[int]:
        statuses: list[int] = []
        with closing(Load(server.url)) as stranger:
            attempt = _attempt(stranger, email, "a wrong guess")
            while not statuses or time.perf_counter() < until:
                statuses.append(stranger.one(attempt).status)
        expect("the statuses of guesses, other than refusals", set(statuses) - {401, 429}, set())
        return statuses

    with ThreadPoolExecutor(_STRANGERS) as strangers:
        return sum(map(len, strangers.map(guess, range(_STRANGERS))))


def _attempt(load: Load, email: str, password: str, cookie: str = "") -> bytes:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": cookie}
    return load.request("POST", "/login", headers, urlencode({"email": email, "password": password}).encode())


def _device_cookie(head: bytes) -> str:
    if not (found := re.search(r"ryvna_device=[^;]+", head.decode())):
        raise WrongAnswer("Signing in gave no device cookie.")
    return found[0]
