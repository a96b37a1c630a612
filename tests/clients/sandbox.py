"""A fresh HOME and an empty environment, in which the copies that `make test-clients` installed run."""

import os
import shlex
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pexpect

INSTALLED = Path(__file__).parents[2] / ".clients"
PROGRAMS = {
    "claude": "@anthropic-ai/claude-code/cli-wrapper.cjs",  # Its launcher for --ignore-scripts.
    "codex": ".bin/codex",
    "gemini": ".bin/gemini",
    "conformance": ".bin/conformance",
    "mcp-server-everything": ".bin/mcp-server-everything",
    "mcp-server-filesystem": ".bin/mcp-server-filesystem",
}


class Sandbox:
    def __init__(self, home):
        self.home = home
        self.environment = {
            "HOME": str(home),
            "PATH": f"{home}/bin:{INSTALLED}/node/bin:/usr/bin:/bin",
            "TERM": "xterm",
            "BROWSER": "true",  # The test opens the URL that is shown.
        }
        for name, script in PROGRAMS.items():
            self.add_program(name, f'exec node {shlex.quote(str(INSTALLED / "node_modules" / script))} "$@"')

    def write(self, name, text):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def add_program(self, name, line):
        self.write(f"bin/{name}", f"#!/bin/sh\n{line}\n").chmod(0o755)

    @contextmanager
    def terminal(self, line):
        """A line of shell, started in a terminal so wide that no URL wraps."""
        print(f"$ {line}")
        child = pexpect.spawn(
            "/bin/sh",
            ["-c", line],
            env=self.environment,
            cwd=self.home,
            encoding="utf-8",
            dimensions=(50, 2000),
            timeout=60,
        )
        child.logfile_read = sys.stdout
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # Each launcher starts a second process.
            child.close()

    def run(self, line):
        with self.terminal(f"{line} </dev/null") as child:
            return finish(child)


def authorization_url(child):
    child.expect(r"(http://127\.0\.0\.1:\d+/oauth/authorize\?[!-~]+)[^!-~]")
    return child.match[1]


def finish(child):
    shown = child.read()
    assert child.wait() == 0
    return shown
