"""Faults at the level of system calls, by strace."""

import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

_CHANGES = "/^(p?writev?|pwrite64|sendfile|f(data)?sync|(rename|unlink|mkdir)(at2?)?|rmdir)$"


@contextmanager
def injecting(process, calls, effect):
    command = ["strace", "-f", "-o", os.devnull, f"--trace={calls}", f"--inject={calls}:{effect}"]
    with subprocess.Popen([*command, "-p", str(process.pid)], stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in (said := tracer.stderr.readline()), said
            yield
        finally:
            tracer.terminate()
            # strace can hang in detaching from a process that is just ending.
            with suppress(subprocess.TimeoutExpired):
                tracer.communicate(timeout=2)
            tracer.kill()


def _traced(rig, args, folder, *options):
    """How the command ended, and each call by which it changed something: (name, which of that name, line)."""
    log = rig.folder.with_name("trace")
    done = subprocess.run(
        ["strace", "-f", "-y", "-s0", "-o", log, f"--trace={_CHANGES}", *options, rig.program, *args],
        # Writing bytecode would shift the count.
        env=os.environ | rig.environment | {"RYVNA_DATA_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        timeout=300,
        check=False,
    )
    seen, calls = Counter(), []
    for thread, name, rest in re.findall(r"^(\d+) +(\w+)\((.*)", log.read_text(), re.MULTILINE):
        seen[thread, name] += 1
        calls.append((name, seen[thread, name], rest))
    return done, calls


def steps_of(rig, args, folder):
    """Rehearse a command on that folder. What it does alike for every blob or page counts as one step."""
    done, calls = _traced(rig, args, folder)
    steps = {
        (name, re.sub(r"upl_\w+|\d+", "", rest) if re.search("upl_|blobs>|^p?write", name + rest) else nth): (
            name,
            nth,
        )
        for name, nth, rest in calls
        if str(rig.folder.parent) in rest and "= -1" not in rest
    }
    assert steps, done.stderr
    return list(steps.values())


def kill_at(rig, args, step):
    name, nth = step
    done, calls = _traced(rig, args, rig.folder, f"--inject={name}:signal=KILL:when={nth}")
    assert done.returncode == -signal.SIGKILL, (step, done.stderr)
    print("Killed at", *calls[-1])
