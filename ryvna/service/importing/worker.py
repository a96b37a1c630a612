"""The process that runs an import for the server. It reads its `Order`, and writes a line for each `News`."""

import sys
from pathlib import Path

import msgspec

from ..failures import as_refusal
from ..folder import open_store
from .job import Import
from .report import News, Order, Report
from .sources import open_source


def _tell(news: News) -> None:
    # This fails once the server is gone, which ends the import.
    sys.stdout.buffer.write(msgspec.json.encode(news) + b"\n")
    sys.stdout.buffer.flush()


def _run(order: Order) -> Report:
    folder = Path(order.folder)
    with open_store(folder) as store, open_source(Path(order.path), order.name) as source:
        job = Import(store, folder, order.handle, dry_run=order.dry_run)
        return job.run(source, lambda done, total: _tell((done, total)))


def work() -> None:
    try:
        _tell(_run(msgspec.json.decode(sys.stdin.buffer.read(), type=Order)))
    except Exception as error:
        _tell(Report(stopped=as_refusal(error).message))
