"""A disk that loses its power, fills up or fails."""

import os
import shutil
import subprocess
from contextlib import suppress
from itertools import cycle

import httpx2
import pytest

from .tracing import injecting


def run(*command):
    subprocess.run(command, check=True)


class Disk:
    """An ext4 image. What the kernel has not yet written to it is what a power cut would lose."""

    def __init__(self, image, folder):
        self.image, self.folder = image, folder
        run("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "256M")
        self.mount()

    def mount(self):
        # No timed journal commit: it would save unsynced data, and change the image while that is copied.
        run("mount", "-o", "loop,commit=600", self.image, self.folder)

    def flush(self):
        run("sync", "--file-system", self.folder)

    def cut_power(self):
        run("cp", "--sparse=always", self.image, survivor := self.image.with_suffix(".cut"))
        run("umount", self.folder)
        survivor.replace(self.image)
        self.mount()


@pytest.fixture
def mount_point(root, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    yield folder
    if folder.is_mount():
        run("umount", "--lazy", folder)


@pytest.fixture
def disk(mount_point, tmp_path):
    return Disk(tmp_path / "disk.img", mount_point)


def test_a_power_cut_loses_no_answered_write(disk, rigs, rounds):
    rig = rigs(disk.folder / "data")
    disk.flush()
    for _ in rounds("Power cut", rig, short=2, long=50):
        with rig.busy():
            rig.kill()
        disk.cut_power()
        rig.recover()


@pytest.mark.parametrize(("what", "call"), [("store", "fdatasync"), ("blobs", "fsync")])
def test_the_same_power_cut_is_noticed_when_syncs_are_skipped(strace, disk, rigs, rounds, what, call):
    rig = rigs(disk.folder / "data")
    disk.flush()
    for _ in rounds(f"Control: power cut with unsynced {what}, noticed", rig, short=1, long=1):
        with injecting(rig.server, call, "retval=0"):
            rig.work(100)
            rig.settle()
            # Last comes a write that no sync of a blob follows, which could take the store along.
            assert rig.creators[0].whole_story()
            rig.kill()
        disk.cut_power()
        with pytest.raises((AssertionError, httpx2.TransportError)) as noticed:
            rig.recover()
        print(noticed.value)


def fill(disk, leaving):
    with (disk / "filler").open("ab") as filler, suppress(OSError):
        os.posix_fallocate(filler.fileno(), 0, filler.tell() + shutil.disk_usage(disk).free - leaving)


def test_a_full_disk_refuses_only_new_content_and_recovers_when_freed(mount_point, rigs, rounds):
    size = 64 << 20
    run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", mount_point)
    rig = rigs(mount_point / "data")
    for _ in rounds("Disk full", rig, short=1, long=10):
        spare = rig.key("Spare")
        with rig.busy(150, only=rig.creators):
            fill(mount_point, leaving=size // 20 + rig.chance.randrange(200_000))
        for writer in rig.creators:
            while writer.step():
                pass
            assert writer.failure == "STORAGE_FULL"
        for writer in rig.tidiers:
            writer.finish()
        before = len(rig.answered)
        for writer in rig.tidiers * 10:
            assert writer.whole_story(), writer.failure
        assert set(rig.answered[before:]) == {"POST", "DELETE"}
        rig.run("connection", "revoke", spare["connection_id"])
        rig.ledger.compare(rig.get)

        # Something else takes the reserve too. Any write may fail now, but the server starts and reads.
        with rig.busy(20):
            rig.kill()
        (rig.folder / "server.url").unlink()
        fill(mount_point, leaving=0)
        rig.start()
        rig.work(50)
        rig.get("writer", "/files")

        (mount_point / "filler").unlink()
        rig.verify()
        assert all(writer.whole_story() for writer in rig.writers)


# The system calls that fail, and the methods that cannot succeed without them.
_ANY = {"POST", "PATCH", "PUT", "DELETE"}
IO_ERRORS = [("fdatasync", _ANY), ("fsync", {"PUT"}), ("write", {"PUT"}), ("writev,pwrite64", _ANY)]


def test_an_io_error_is_never_answered_with_success(root, strace, rig, rounds):
    for _, (calls, doomed) in zip(rounds("I/O error", rig, short=4, long=20), cycle(IO_ERRORS)):
        rig.work(20)
        rig.settle()
        before = len(rig.answered)
        with injecting(rig.server, calls, "error=EIO"):
            rig.work(60)
        assert doomed.isdisjoint(rig.answered[before:])
        assert "INTERNAL" in {writer.failure for writer in rig.writers}

        every = rig.chance.randint(2, 9)
        with injecting(rig.server, calls, f"error=EIO:when={every}+{every}"):
            rig.work(100)
        if not has_stopped(rig):
            rig.settle()
            rig.ledger.compare(rig.get)
        rig.kill()
        rig.recover()


def has_stopped(rig):
    """A server that cannot read any more must end, and say why."""
    with suppress(AssertionError, httpx2.TransportError):
        rig.get("writer", "/account")
        return False
    assert rig.server.wait(30) == 1
    rig.kill()
    assert "Start the server again" in "".join(rig.log)
    return True


def test_a_server_that_cannot_record_a_commit_stops(root, strace, rig, rounds):
    for _ in rounds("I/O error on the commit record: the server stops", rig, short=1, long=1):
        # The record is the last of a commit's writes, however many those are.
        for nth in list(range(1, 21)) * 5:
            with injecting(rig.server, "pwrite64", f"error=EIO:when={nth}"):
                rig.creators[0].step()
            if has_stopped(rig):
                break
        else:
            pytest.fail("No error hit the commit record.")
        rig.recover()
