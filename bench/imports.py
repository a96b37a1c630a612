"""Short memories are imported, by the command and by the dashboard, while another account reads and sends."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from . import servers, text
from .errors import expect
from .interfaces import Call
from .load import Load
from .results import Figure, figure, percentile_ms
from .rig import Options, Rig
from .servers import Server

_HANDLE = "importer0"
_CALLS_EVERY_SECONDS = 0.02
_LOOK_EVERY_SECONDS = 0.3


def measure_import(rig: Rig, server: Server) -> list[Figure]:
    count, figures = 10 * rig.options.memories, []
    path = server.folder / "mem0.json"
    notes = [{"memory": f"{text.sentence(rig.random, 8, 20)} {number}"} for number in range(count)]
    path.write_text(json.dumps(notes))
    for door, run in (("command", _by_command), ("dashboard", import_by_dashboard)):
        with rig.apart(server.folder / f"import-{door}") as (own, fresh):
            (key,) = servers.make_keys(fresh.folder, 1, "importer")
            before = _floor_rate(own)
            seconds, inbox, send = _meanwhile(own, partial(run, fresh, path))
            (account,) = own.each([Call(key, "account_get", {})])
            expect("the memories imported", account["usage"]["memories"], count)
            floor = (before + _floor_rate(own)) / 2
        name, title = f"import_{door}", f"Import of {count:,} by the {door}"
        most = 1 if rig.options.memories == Options.memories else None
        figures += [
            figure(name, title, count / seconds, "a second"),
            figure(
                f"{name}_ratio",
                f"{title}: a memory over a floor call",
                floor * seconds / count,
                "times",
                most,
            ),
            figure(f"{name}_inbox_p99", f"{title}: inbox p99 meanwhile", percentile_ms(inbox, 99), "ms"),
            figure(f"{name}_send_p50", f"{title}: send p50 meanwhile", percentile_ms(send, 50), "ms"),
            figure(f"{name}_send_p99", f"{title}: send p99 meanwhile", percentile_ms(send, 99), "ms"),
        ]
    return figures


def _floor_rate(rig: Rig) -> float:
    for count in rig.rounds():
        rig.timed([[client.call("connection_inbox_get")] * count for client in rig.clients])
    return median(one.floor.rate for one in rig.measured)


def _meanwhile(rig: Rig, work: Callable[[], None]) -> tuple[float, list[float], list[float]]:
    client, inbox, send = rig.clients[0], list[float](), list[float]()
    with ThreadPoolExecutor(1) as pool:
        began, working = time.perf_counter(), pool.submit(work)
        while not send or wait([working], _CALLS_EVERY_SECONDS).not_done:
            inbox += rig.timed_alone([[client.call("connection_inbox_get")]]).latencies
            message = client.call("connection_message_send", to=client.peer.id, body="Still there?")
            send += rig.timed_alone([[message]]).latencies
        working.result()
        return time.perf_counter() - began, inbox, send


def _by_command(server: Server, path: Path) -> None:
    servers.run(
        [servers.RYVNA, "import", _HANDLE, str(path)], {"RYVNA_DATA_DIR": str(server.folder / "data")}
    )


def import_by_dashboard(server: Server, path: Path) -> None:
    cookie = {"Cookie": servers.sign_in(server.folder, _HANDLE)}
    form = urlencode({"name": path.name, "size": path.stat().st_size}).encode()
    with closing(Load(server.url)) as load:

        def ask(method: str, target: str, headers: dict[str, str], body: bytes = b"") -> bytes:
            answer = load.one(load.request(method, target, headers, body))
            expect(f"the status of {method} {target}", answer.status, 200)
            return answer.body

        posted = cookie | {"Content-Type": "application/x-www-form-urlencoded"}
        begun = json.loads(ask("POST", "/memory/import", posted, form))["data"]
        ask("PUT", begun["path"], begun["headers"], path.read_bytes())
        while b" skipped, " not in ask("GET", "/memory/import", cookie):
            time.sleep(_LOOK_EVERY_SECONDS)
