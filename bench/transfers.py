"""A large file goes up and comes down, while the server's memory is watched and its inbox is read."""

import hashlib
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit
from uuid import uuid4

from . import machine
from .errors import expect
from .load import PATIENCE_SECONDS
from .results import Figure, figure, percentile_ms
from .rig import Options, Rig
from .servers import Server

_MOST_EXTRA_MB = 20
_SAMPLE_SECONDS = 0.002


def measure_transfers(rig: Rig, server: Server) -> list[Figure]:
    client, data = rig.clients[0], rig.random.randbytes(rig.options.mebibytes << 20)
    sha256 = hashlib.sha256(data).hexdigest()
    # Both are held against this, so that the download cannot hide in memory that the upload left behind.
    watch = partial(_watch, rig, server, machine.memory_bytes(server.pid))

    (begun,) = rig.each([client.call("file_upload_begin", name=f"{uuid4()}.bin", size=len(data))])
    _, up = watch("upload", partial(_http, "PUT", begun["upload_url"], begun["upload_headers"], data))
    (saved,) = rig.each([client.call("file_upload_complete", upload_id=begun["upload_id"])])
    expect("the hash of the upload", saved["sha256"], sha256)

    (file,) = rig.each([client.call("file_get", file_id=saved["file_id"])])
    bearer = {"Authorization": f"Bearer {client.key}"}
    received, down = watch("download", partial(_http, "GET", file["download"]["url"], bearer))
    expect("the hash of the download", hashlib.sha256(received).hexdigest(), sha256)
    return up + down


def _watch(
    rig: Rig, server: Server, memory_before: int, name: str, transfer: Callable[[], tuple[bytes, float]]
) -> tuple[bytes, list[Figure]]:
    latencies: list[float] = []
    with ThreadPoolExecutor(2) as pool:
        moving = pool.submit(transfer)
        peak = pool.submit(_peak_memory, server, moving)
        while not latencies or not moving.done():
            asked_at = time.perf_counter()
            rig.each([rig.clients[0].call("connection_inbox_get")])
            latencies.append(time.perf_counter() - asked_at)
    (body, seconds), size = moving.result(), rig.options.mebibytes
    title, most = f"{size} MiB {name}", _MOST_EXTRA_MB if size == Options.mebibytes else None
    return body, [
        figure(f"{name}_memory", f"{title}: extra memory", (peak.result() - memory_before) / 1e6, "MB", most),
        figure(f"{name}_speed", f"{title}: speed", size / seconds, "MiB/s"),
        figure(f"{name}_inbox_calls", f"{title}: inbox calls meanwhile", len(latencies), "calls"),
        figure(f"{name}_inbox_p99", f"{title}: their p99", percentile_ms(latencies, 99), "ms"),
    ]


def _peak_memory(server: Server, until: Future[tuple[bytes, float]]) -> int:
    peak = 0
    while wait([until], _SAMPLE_SECONDS).not_done:
        peak = max(peak, machine.memory_bytes(server.pid))
    return max(peak, machine.memory_bytes(server.pid))


def _http(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
) -> tuple[bytes, float]:
    """The answer's body, and how many seconds it all took."""
    parts, started = urlsplit(url), time.perf_counter()
    with closing(HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, headers)
        response = connection.getresponse()
        expect(f"the status of a file's {method}", response.status, 200)
        return response.read(), time.perf_counter() - started
