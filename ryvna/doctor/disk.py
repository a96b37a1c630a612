"""The disk under the data folder."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

from ryvna_storage.disk import RESERVE_BYTES, RESERVE_SHARE

from ..service.settings import CONFIGURATION, Settings
from .findings import Finding, ok, problem, warning

MOUNTS = Path("/proc/self/mounts")
SLOW_SYNC_SECONDS = 0.05
_MIB = 2**20
_SYNCS = 9
_NETWORKED = re.compile(
    r"nfs\d?|cifs|smb3|smbfs|9p|afs|ceph|lustre|fuse\.(sshfs|rclone|s3fs|glusterfs|davfs2?)"
)


def permissions(settings: Settings) -> Iterator[Finding]:
    folder, found = settings.folder, []
    if not folder.exists():
        return
    status, quoted = folder.stat(), shlex.quote(str(folder))
    if status.st_mode & 0o077:
        found.append(
            warning("permissions", "Other users can look into the data folder.", f"Run: chmod 700 {quoted}")
        )
    if status.st_uid != os.geteuid():
        advice = "Run Ryvna and its commands as that user, or the server may not open what they make."
        found.append(
            warning("permissions", f"The data folder belongs to another user ({status.st_uid}).", advice)
        )
    for path in chain(folder.glob("*"), folder.glob("store/*"), folder.glob("blobs/partial")):
        # Settings may well be root's, and a disk of its own has a lost+found.
        if path.name in (*CONFIGURATION, "lost+found"):
            continue
        if path.lstat().st_uid != status.st_uid:
            found.append(
                problem(
                    "permissions",
                    f"{path} has another owner than its folder.",
                    f"Run: chown -R {status.st_uid} {quoted}",
                )
            )
            break
        if not os.access(path, os.R_OK | os.W_OK):
            found.append(
                problem(
                    "permissions",
                    f"{path} cannot be written.",
                    f"Check that the disk is not read-only, and run: chmod -R u+rwX {quoted}",
                )
            )
            break
    yield from found or [ok("permissions", "Only this user can read the data folder.")]


def free_space(settings: Settings) -> Iterator[Finding]:
    store = settings.folder / "store" / "data.mdb"
    if not store.exists():
        return
    disk = shutil.disk_usage(store)
    message, advice = (
        f"{disk.free // _MIB:,} MiB are free",
        "Free some space, or empty a trash with `ryvna cleanup`.",
    )
    if disk.free < min(RESERVE_BYTES, disk.total * RESERVE_SHARE):
        yield problem("free space", f"{message}, so new content is refused.", advice)
    elif disk.free < store.stat().st_size + 256 * _MIB:
        yield warning("free space", f"{message}, and an upgrade may need room to copy the store.", advice)
    else:
        yield ok("free space", f"{message}.")


def sync_time(settings: Settings) -> Iterator[Finding]:
    if not settings.folder.exists():
        return
    times = []
    with TemporaryFile(dir=settings.folder) as file:
        for _ in range(_SYNCS):
            started = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fsync(file)
            times.append(time.perf_counter() - started)
    message = f"A write reaches the disk in {1000 * median(times):.1f} ms."
    if median(times) > SLOW_SYNC_SECONDS:
        yield warning(
            "sync time",
            message,
            "Every save waits for that. Move the data folder to an SSD or a faster card.",
        )
    else:
        yield ok("sync time", message)


def file_system(settings: Settings) -> Iterator[Finding]:
    if not MOUNTS.exists():
        return
    folder, kind, depth = settings.folder.resolve(), "", 0
    for line in os.fsdecode(MOUNTS.read_bytes()).splitlines():
        _, escaped, its_kind, *_ = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        if folder.is_relative_to(point) and len(point.parts) >= depth:
            kind, depth = its_kind, len(point.parts)
    advice = "Stop the server, and move the data folder to a local disk."
    if _NETWORKED.fullmatch(kind):
        yield problem(
            "file system",
            f"The data is on a network file system ({kind}), where the store can be damaged.",
            advice,
        )
    elif kind in ("tmpfs", "ramfs"):
        yield warning("file system", f"The data is in memory ({kind}), and is lost at a restart.", advice)
    elif kind:
        yield ok("file system", f"It is {kind}.")
