"""`kill -9`, of the server and of the commands that rewrite its data."""

import copy
import shlex
import shutil
import socket
import sys
from itertools import cycle, islice
from pathlib import Path

from lmdb import verify

from .ledger import NEW_CONTENT
from .rig import Rig, Writer
from .tracing import kill_at, steps_of


def test_a_kill_loses_no_answered_write_and_doubles_none(rig, rounds):
    for _ in rounds("`kill -9`", rig, short=3, long=200):
        with rig.busy():
            rig.kill()
        rig.recover()


def test_a_kill_under_16_writers_loses_no_answered_write(rig):
    rig.writers += [Writer(rig, kind) for kind in islice(cycle(NEW_CONTENT), 16 - len(rig.writers))]
    for _ in range(3):
        with rig.busy(200):
            rig.kill()
        rig.recover()


def fresh_copy(folder):
    shutil.rmtree(target := folder.with_name("rehearsal"), ignore_errors=True)
    return shutil.copytree(folder, target)


def kill_during(rig, args, fraction):
    steps = steps_of(rig, args, fresh_copy(rig.folder))
    kill_at(rig, args, steps[int(fraction * len(steps))])


def require_holding(folder, rig, ledger):
    with Rig(folder, rig.keys, rig.chance) as other:
        other.ledger = copy.deepcopy(ledger)
        other.recover()


def test_a_killed_backup_harms_neither_the_server_nor_the_backups(strace, rig, rounds, tmp_path):
    shelf, elsewhere = tmp_path / "backups", tmp_path / "elsewhere"
    rig.work()
    rig.run("backup", shelf)
    for fraction in rounds("Kill during backup", rig, short=1, long=10):
        rig.work()
        steps = steps_of(rig, ["backup", fresh_copy(shelf)], rig.folder)
        # Its last steps note it in the live store, in a number of writes that cannot be foretold.
        steps = [step for step in steps if step[0] not in ("pwrite64", "writev")]
        with rig.busy():
            kill_at(rig, ["backup", shelf], steps[int(fraction * len(steps))])
        rig.verify()
        rig.run("restore", shelf, "--data-dir", elsewhere)
        rig.run("check", "--data-dir", elsewhere)
    rig.run("backup", shelf)
    rig.run("restore", shelf, "--keep-access", "--data-dir", elsewhere)
    require_holding(elsewhere, rig, rig.ledger)


def test_a_killed_restore_has_happened_wholly_or_not_at_all(strace, rig, rounds, tmp_path):
    for fraction in rounds("Kill during restore", rig, short=1, long=10):
        rig.work()
        rig.settle()
        rig.run("backup", tmp_path / "backups")
        backed_up = copy.deepcopy(rig.ledger)
        rig.work()
        rig.settle()
        rig.kill()
        kill_during(rig, ["restore", tmp_path / "backups", "--keep-access"], fraction)
        rig.start()
        for aside in rig.folder.glob("before-restore-*"):
            require_holding(aside, rig, rig.ledger)
            shutil.rmtree(aside)
            rig.ledger = backed_up
        rig.verify()


def test_a_killed_compaction_loses_nothing(strace, rig, rounds):
    for fraction in rounds("Kill during compact", rig, short=1, long=10):
        with rig.busy():
            rig.kill()
        kill_during(rig, ["compact"], fraction)
        rig.recover()


def test_a_killed_migration_is_done_once_and_leaves_a_whole_snapshot(strace, rig, rounds, tmp_path):
    launcher = shlex.join([sys.executable, str(Path(__file__).with_name("later_release.py"))])
    rig.program = tmp_path / "ryvna"
    rig.program.write_text(f'#!/bin/sh\nexec {launcher} "$@"\n')
    rig.program.chmod(0o700)
    # A server whose port is taken ends as soon as it has migrated.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for ahead, fraction in enumerate(rounds("Kill during migration", rig, short=1, long=10), 1):
            with rig.busy():
                rig.kill()
            rig.environment["FORMATS_AHEAD"] = str(ahead)
            kill_during(rig, ["serve", "--port", str(taken.getsockname()[1])], fraction)
            rig.recover()
            snapshots = list(rig.folder.glob("store-format-*"))
            assert [verify.verify(str(each)) for each in snapshots] == [[]] * ahead
