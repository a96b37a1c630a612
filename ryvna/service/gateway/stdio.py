"""MCP over a subprocess's pipes. The SDK's own transport has no bound on a line, and leaves grandchildren."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import PurePath
from typing import Any

import anyio
import trio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from . import child
from .link import LARGEST_MESSAGE, TOO_LARGE, Link

_LONGEST_LOG_LINE = 65536


@asynccontextmanager
async def over_stdio(link: Link) -> AsyncIterator[tuple[Any, Any]]:
    async with AsyncExitStack() as stack:
        try:
            process = await stack.enter_async_context(child.running(link.config))
        except OSError as error:
            link.end(f"could not be started: {PurePath(link.config.command).name}: {error.strerror}")
            raise
        link.answered = True
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_write = anyio.create_memory_object_stream[SessionMessage](64)
        with deliver, incoming, outgoing, to_write:
            async with trio.open_nursery() as nursery:
                read, logged = trio.Event(), trio.Event()
                nursery.start_soon(_read, link, process, deliver, read)
                nursery.start_soon(_write, link, process, to_write)
                nursery.start_soon(_log, link, process, logged)
                nursery.start_soon(_notice_exit, link, process, read, logged)
                yield incoming, outgoing
                nursery.cancel_scope.cancel()


async def _each_line(
    pipe: trio.abc.ReceiveStream | None,
    longest: int,
    handle: Callable[[bytes], Awaitable[None]],
    too_long: Callable[[], None],
) -> None:
    assert pipe
    line, skipping = bytearray(), False
    async for chunk in pipe:
        for piece in chunk.splitlines(keepends=True):
            if not skipping:
                line += piece
            if len(line) > longest:
                line, skipping = bytearray(), True
                too_long()
            if piece.endswith(b"\n"):
                await handle(bytes(line))
                line, skipping = bytearray(), False
    await handle(bytes(line))


async def _read(
    link: Link, process: trio.Process, deliver: ObjectSendStream[SessionMessage], done: trio.Event
) -> None:
    async def handle(line: bytes) -> None:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            # Many a working server prints a greeting.
            link.printed_junk |= bool(line.strip())
            link.voice.log(line if len(line) <= _LONGEST_LOG_LINE else b"(a very long line)")
            link.count_noise(1 + len(line) // 10_000)
            await trio.lowlevel.checkpoint()
        else:
            await deliver.send(SessionMessage(message))

    with suppress(anyio.BrokenResourceError):
        await _each_line(process.stdout, LARGEST_MESSAGE, handle, partial(link.end, TOO_LARGE))
    done.set()
    # If it is exiting, its status says more.
    await trio.sleep(1)
    link.end("closed its output")


async def _write(link: Link, process: trio.Process, messages: ObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    with suppress(trio.BrokenResourceError, trio.TooSlowError):
        async for each in messages:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            with trio.fail_after(link.config.timeout_secs):
                await process.stdin.send_all(text.encode() + b"\n")
    await trio.sleep(1)
    link.end("stopped reading its input")


async def _log(link: Link, process: trio.Process, done: trio.Event) -> None:
    async def handle(line: bytes) -> None:
        link.voice.log(line)
        await trio.lowlevel.checkpoint()

    # Left out whole, since a cut could leave half of a secret.
    too_long = partial(link.voice.log, b"(a very long line)")
    await _each_line(process.stderr, _LONGEST_LOG_LINE, handle, too_long)
    done.set()


async def _notice_exit(link: Link, process: trio.Process, *drained: trio.Event) -> None:
    status = await process.wait()
    # Its children may hold the pipes open.
    with trio.move_on_after(0.25):
        for each in drained:
            await each.wait()
    # An answer that was its last act is still on the way to the caller.
    await trio.sleep(0.02)
    link.end(f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}")
