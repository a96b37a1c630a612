"""A stand-in for Claude Code, which runs the channel over real pipes."""

import json
import subprocess
from contextlib import asynccontextmanager
from itertools import count

import trio

from ryvna.client.channel import login

from .process import RYVNA

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}


class Piped:
    """A process that writes lines of JSON. The deadlines only turn a hang into a failure."""

    def __init__(self, process):
        self.process = process
        self._unread = b""

    async def read(self):
        with trio.fail_after(30):
            while b"\n" not in self._unread:
                piece = await self.process.stdout.receive_some()
                assert piece, await self.ended()
                self._unread += piece
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line)

    async def ended(self):
        """Its exit status and standard error."""
        with trio.fail_after(30):
            errors = b"".join([piece async for piece in self.process.stderr])
            return await self.process.wait(), errors.decode()

    async def kill(self):
        self.process.kill()
        await self.process.wait()


class Host(Piped):
    def __init__(self, process):
        super().__init__(process)
        self.events = []  # Those that came while an answer was awaited.
        self._ids = count(1)

    async def write(self, **message):
        await self.process.stdin.send_all(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    async def request(self, method, params=None):
        """The whole JSON-RPC answer."""
        await self.write(id=next(self._ids), method=method, params=params or {})
        while "id" not in (message := await self.read()):
            self.events.append(message)
        return message

    async def greet(self):
        answer = await self.request("initialize", HELLO)
        await self.write(method="notifications/initialized")
        return answer["result"]

    async def event(self):
        """The `content` and `meta` of the next event."""
        message = self.events.pop(0) if self.events else await self.read()
        assert message["method"] == "notifications/claude/channel", message
        return message["params"]

    async def pushed(self):
        """The message id of the next event."""
        return (await self.event())["meta"]["message_id"]

    async def hang_up(self):
        await self.process.stdin.aclose()
        return await self.ended()

    async def attempt(self, tool, /, **arguments):
        """The envelope of the tool `ryvna_<tool>`."""
        answer = await self.request("tools/call", {"name": f"ryvna_{tool}", "arguments": arguments})
        envelope = answer["result"]["structuredContent"]
        assert json.loads(answer["result"]["content"][0]["text"]) == envelope
        assert answer["result"]["isError"] != envelope["ok"]
        return envelope

    async def call(self, tool, /, **arguments):
        """Call a tool that must succeed, and return its data."""
        envelope = await self.attempt(tool, **arguments)
        assert envelope["ok"], envelope
        return envelope["data"]


@asynccontextmanager
async def started(*args, program=RYVNA, kind=Piped, **options):
    """`ryvna` with three pipes, stopped at the end if it still runs."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await trio.lowlevel.open_process([program, *map(str, args)], **pipes, **options)
    try:
        yield kind(process)
    finally:
        process.terminate()
        with trio.move_on_after(10, shield=True):
            await process.wait()
        process.kill()
        for pipe in (process.stdin, process.stdout, process.stderr):
            await trio.aclose_forcefully(pipe)


async def log_in(assistant, folder, url=None):
    """The path of a new profile that holds the assistant's key."""
    profile = folder / "channel" / f"{assistant.id}.json"
    origin = url or assistant.server.url
    await trio.to_thread.run_sync(login.log_in, profile, origin, False, lambda _: (assistant.key, None))
    return profile


@asynccontextmanager
async def hosting(profile, greet=True):
    async with started("channel", "serve", "--config", profile, kind=Host) as host:
        if greet:
            await host.greet()
        yield host


@asynccontextmanager
async def channel(assistant, folder, url=None):
    """The host of an assistant's channel, once that is waiting on an empty inbox or has pushed what was there."""
    async with hosting(await log_in(assistant, folder, url)) as host:
        await assistant.server.until_waiting(assistant)
        yield host
