"""The order of writes, syncs and renames. A power cut on ext4 hides a missing sync, as its journal is shared."""

import os
import re
import subprocess
from pathlib import Path

import pytest

_CALLS = "/^(open(at)?|p?writev?|pwrite64|sendfile|f(data)?sync|(rename|mkdir)(at2?)?)$"


def calls_of(installation, *args):
    """Each call that succeeded: its name, the paths it gave, its descriptors with their paths, and its line."""
    log = installation.folder.with_name("trace")
    command = ["strace", "-f", "-y", "-z", "-s0", "-o", log, f"--trace={_CALLS}", installation.program, *args]
    subprocess.run(command, env=os.environ | installation.environment, check=True, timeout=300)
    for name, line in re.findall(r"^\d+ +(\w+)\((.*)", log.read_text(), re.MULTILINE):
        if str(installation.folder.parent) in line:
            yield name, [*map(Path, re.findall('"(.+?)"', line))], re.findall(r"(\d+)<(.+?)>", line), line


def durable_renames(calls):
    """What was renamed. Each was synced throughout before, and its new folder before the next rename."""
    unsynced, made, self_syncing, renamed, owed = set(), set(), {}, [], None
    for name, paths, descriptors, line in calls:
        if name.startswith("rename"):
            old, new = paths
            assert owed is None, f"{owed} was not synced before {old} was renamed"
            assert [each for each in unsynced if each.is_relative_to(old)] == []
            renamed.append(new)
            owed = new.parent
        elif name.endswith("sync"):
            unsynced.discard(synced := Path(descriptors[0][1]))
            owed = None if synced == owed else owed
        elif name.startswith(("open", "mkdir")):
            if name.startswith("open"):
                self_syncing[descriptors[-1]] = "SYNC" in line
            is_new = (name.startswith("mkdir") or "O_CREAT" in line) and paths[0] not in made
            # Locks and half-written blobs need not outlive a power cut.
            if is_new and not re.search(r"/(lock\.mdb|partial(/\w+)?)$", str(paths[0])):
                made.add(paths[0])
                unsynced.add(paths[0].parent)
        elif not self_syncing.get(descriptors[0]):
            unsynced.add(Path(descriptors[0][1]))
    assert owed is None, f"{owed} was never synced"
    return renamed


@pytest.fixture
async def stopped(strace, server, laptop, installation):
    (server.folder / "ryvna.toml").write_text("rate_limit = 77\n")
    await laptop.upload("photo.jpg", b"\xff" * 100)
    await server.stop()
    yield installation
    await server.start()


async def test_a_backup_and_its_blobs_are_synced_before_and_after_they_get_their_names(stopped, tmp_path):
    shelf = tmp_path / "backups"
    renamed = durable_renames(calls_of(stopped, "backup", shelf))
    assert [each.parent for each in renamed] == [shelf / "blobs", shelf]


async def test_a_restore_syncs_each_move_before_the_next(stopped, tmp_path):
    stopped.run("backup", tmp_path / "backups")
    renamed = durable_renames(calls_of(stopped, "restore", tmp_path / "backups"))
    assert {stopped.folder / name for name in ("store", "blobs", "ryvna.toml")} <= set(renamed)


async def test_a_compacted_store_is_synced_before_and_after_it_replaces_the_old(stopped):
    assert durable_renames(calls_of(stopped, "compact")) == [stopped.folder / "store" / "data.mdb"]
