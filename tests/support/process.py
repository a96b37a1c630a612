"""The `ryvna` command, run as a person runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

RYVNA = str(Path(sys.executable).with_name("ryvna"))


class Installation:
    def __init__(self, folder, program=RYVNA):
        self.folder = folder
        self.program = program
        self.environment = {"RYVNA_DATA_DIR": str(folder)}
        self._started = []

    def run(self, *args, check=True, env=None, **options):
        environment = os.environ | self.environment | (env or {})
        options = {"encoding": "utf-8", "timeout": 60} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([self.program, *args], env=environment, capture_output=True, **options)
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def fails(self, *args, **options):
        """The one line with which a command fails."""
        done = self.run(*args, check=False, **options)
        assert done.returncode != 0, done.stdout
        (line,) = done.stderr.splitlines()
        return line

    def account(self, handle="ana"):
        return self.json("account", "create", handle, "--email", f"{handle}@example.org")

    def key(self, label, *args, account="ana"):
        return self.json("key", "create", account, "--label", label, *args)

    def serve(self, *args, port=0, env=None):
        """Start a server and wait until it is ready. The process gains `url` and `first_line`."""
        process = subprocess.Popen(
            [self.program, "serve", "--port", str(port), *args],
            env=os.environ | self.environment | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self._started.append(process)
        process.first_line = process.stdout.readline()
        assert process.first_line, process.stderr.read()
        process.url = re.search(r"https?://127\.0\.0\.1:\d+", process.first_line)[0]
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()
