"""A server's process, in a group of its own that ends with Ryvna, however Ryvna ends."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

import trio

from .config import ServerConfig

# Ryvna holds the other end of this shell's input, which therefore ends even at a kill -9.
_WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep 0.4; kill -s KILL -- "-$0"'
_GRACE_SECONDS = 0.4


def environment(config: ServerConfig) -> dict[str, str]:
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("RYVNA_", "RESEND_"))}
    return ours | config.env


@asynccontextmanager
async def running(config: ServerConfig) -> AsyncIterator[trio.Process]:
    process = watchdog = None
    try:
        with trio.CancelScope(shield=True):
            process = await trio.lowlevel.open_process(
                [config.command, *config.args],
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=environment(config),
                # Neither the data folder nor wherever Ryvna was started: npx runs what it finds there.
                cwd="/",
                start_new_session=True,
            )
            watchdog = await trio.lowlevel.open_process(
                ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                cwd="/",
                start_new_session=True,
            )
        assert process
        yield process
    finally:
        with trio.CancelScope(shield=True):
            if process:
                await _end(process)
            if watchdog:
                watchdog.kill()
                await watchdog.wait()
                await _close_pipes(watchdog)


async def _end(process: trio.Process) -> None:
    """Ask by closing its input, then tell, then force."""
    assert process.stdin
    await process.stdin.aclose()
    with trio.move_on_after(_GRACE_SECONDS):
        await process.wait()
    with trio.move_on_after(_GRACE_SECONDS), suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while True:
            await trio.sleep(0.01)
            process.poll()
            os.killpg(process.pid, 0)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with trio.move_on_after(_GRACE_SECONDS):
        await process.wait()
    await _close_pipes(process)


async def _close_pipes(process: trio.Process) -> None:
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            await pipe.aclose()
