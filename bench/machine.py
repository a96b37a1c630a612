"""What the operating system says about the disk and the server's process. Reads Linux's /proc."""

import os
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

_SYNCS = 50
_PAGE_BYTES = 4096


def sync_seconds(folder: Path) -> float:
    """The median time to rewrite one page and sync it, as a commit does."""
    times = []
    with TemporaryFile(dir=folder) as file:
        for _ in range(_SYNCS):
            page = os.urandom(_PAGE_BYTES)
            started = time.perf_counter()
            os.pwrite(file.fileno(), page, 0)
            os.fdatasync(file)
            times.append(time.perf_counter() - started)
    return median(times)


def memory_bytes(pid: int) -> int:
    """The process's own memory, without the mapped store."""
    return _field(pid, "status", "RssAnon") * 1024


def written_bytes(pid: int) -> int:
    return _field(pid, "io", "write_bytes")


def count(pid: int, what: str) -> int:
    """Its descriptors (`fd`) or threads (`task`)."""
    return len(list(Path(f"/proc/{pid}/{what}").iterdir()))


def _field(pid: int, file: str, name: str) -> int:
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{name}:")[2].split()[0])
