"""The dashboard's pages on a large store and on one a hundredth of its size, and an export of each."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple
from urllib.parse import urlsplit

from . import machine, servers
from .errors import expect
from .filling import Filled, add_uploads, fill
from .load import PATIENCE_SECONDS, Load
from .results import Figure, figure
from .rig import Options, Rig
from .servers import Server

PAGES = (
    *("/", "/activity", "/contacts", "/approvals/{approval}"),
    *(
        "/connections",
        "/connections/archived",
        "/connections/new",
        "/connections/new/claude-code?since={now}",
    ),
    *("/connections/{connection}", "/connections/{connection}/wake"),
    *("/memory", "/memory/new", "/memory/import", "/memory/trash", "/memory/{memory}"),
    *("/memory/{memory}/edit", "/memory/{memory}/history", "/memory/{memory}/history/1"),
    *("/messages", "/messages/owner", "/messages/exchanges", "/messages/clear"),
    *("/messages/with/friend", "/messages/thread/{message}"),
    *("/files", "/files/shared", "/files/trash", "/files/{file}"),
    *("/settings", "/settings/notices", "/settings/sign-in"),
    *(
        "/admin",
        "/admin/health",
        "/admin/invitations",
        "/admin/people/friend",
        "/admin/search",
        "/admin/tools",
    ),
)
_VISITS_A_ROUND = 5
MOST_GROWTH = 2
_MOST_FIRST_VISIT_KB = 150
_MOST_EXPORT_MB = 50


class Site(NamedTuple):
    server: Server
    load: Load
    filled: Filled

    def get(self, path: str) -> tuple[bytes, float]:
        headers = {"Cookie": self.filled.cookie, "Accept": "text/html"}
        answer = self.load.one(
            self.load.request("GET", path.format(now=time.time_ns() // 1000, **self.filled.ids), headers)
        )
        expect(f"the status of {path}", answer.status, 200)
        return answer.head + answer.body, answer.seconds

    def seconds(self, path: str) -> float:
        return median(self.get(path)[1] for _ in range(_VISITS_A_ROUND))


def measure_pages(rig: Rig, server: Server) -> list[Figure]:
    options, figures = rig.options, []
    standard = (options.memories, options.mebibytes) == (Options.memories, Options.mebibytes)
    with ExitStack() as stack:
        small, large = (
            stack.enter_context(_site(server.folder / name, max(1, size), rig.random))
            for name, size in (("small", options.memories // 10), ("large", options.memories * 10))
        )
        for path in PAGES:
            rounds = [(small.seconds(path), large.seconds(path)) for _ in range(options.rounds)]
            title = f"`{path}`, {1000 * median(ours for _, ours in rounds):.1f} ms: over the small store"
            growth = median(ours / theirs for theirs, ours in rounds)
            figures.append(figure(f"page {path}", title, growth, "times", MOST_GROWTH if standard else None))
        heaviest = max(_first_visit_bytes(large, path) for path in PAGES) / 1000
        figures.append(
            figure("first_visit", "The heaviest first visit", heaviest, "KB", _MOST_FIRST_VISIT_KB)
        )
        add_uploads(large.server.folder, 10, rig.random.randbytes(options.mebibytes << 20))
        return figures + _export(large, options.mebibytes * 10, standard)


@contextmanager
def _site(folder: Path, size: int, random: Random) -> Iterator[Site]:
    folder.mkdir()
    with servers.start_ryvna(folder) as server, closing(Load(server.url)) as load:
        yield Site(server, load, fill(folder, size, random))


def _first_visit_bytes(site: Site, path: str) -> int:
    page, _ = site.get(path)
    assets = set(re.findall(r'"(/static/[^"]+)"', page.decode()))
    # A live page fetches itself once more when its stream opens.
    return len(page) * (2 if b"data-live" in page else 1) + sum(len(site.get(each)[0]) for each in assets)


def _export(site: Site, mebibytes: int, standard: bool) -> list[Figure]:
    before = peak = machine.memory_bytes(site.server.pid)
    size = 0
    with closing(HTTPConnection(urlsplit(site.server.url).netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", "/settings/export", headers={"Cookie": site.filled.cookie})
        response = connection.getresponse()
        while piece := response.read(1 << 20):
            size, peak = size + len(piece), max(peak, machine.memory_bytes(site.server.pid))
    expect("whether the export holds the uploads", size > mebibytes << 20, True)
    title = f"Export of the large store, {size / 2**30:.2f} GiB: extra memory"
    return [
        figure("export_memory", title, (peak - before) / 1e6, "MB", _MOST_EXPORT_MB if standard else None)
    ]
