"""The channel over stdio. The SDK answers the host, and the receiver's thread writes events beside it."""

import json
import queue
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import IO, Any, cast

import anyio
import mcp_types
import trio
from mcp.server import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from ... import __version__
from ..receiver import Receiver
from . import tools
from .events import INSTRUCTIONS, event, inert

# A host silently drops events until it is ready for them, and never says when that is.
HOST_START_SECONDS = 1


class _Output:
    """Whole lines, from any thread."""

    def __init__(self) -> None:
        self._file = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115

    def write(self, line: str) -> None:
        self._file.write(line.encode())
        self._file.flush()

    def flush(self) -> None:
        pass


def serve(receiver: Receiver) -> None:
    """Return when the host has gone. Raise if the receiver is refused for good."""
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
    output, greeted = _Output(), threading.Event()

    def run(work: Callable[[], None]) -> None:
        try:
            try:
                work()
            except* BrokenPipeError:
                pass
        except Exception as error:
            outcomes.put(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)
        else:
            outcomes.put(None)

    for work in (
        lambda: trio.run(_answer, receiver, output, greeted),
        lambda: _push(receiver, output, greeted),
    ):
        # Daemons, since neither a read of standard input nor a waiting call can be interrupted.
        threading.Thread(target=run, args=(work,), daemon=True).start()
    if error := outcomes.get():
        raise error


def _push(receiver: Receiver, output: _Output, greeted: threading.Event) -> None:
    greeted.wait()
    started, ready = datetime.now(UTC), time.monotonic() + HOST_START_SECONDS
    for message in receiver.messages():
        if (early := ready - time.monotonic()) > 0 and datetime.fromisoformat(
            message["created_at"]
        ) < started:
            time.sleep(early)
        output.write(f"{json.dumps(event(message))}\n")


async def _answer(receiver: Receiver, output: _Output, greeted: threading.Event) -> None:
    async def list_tools(context: object, params: object) -> Any:
        return {"tools": tools.described()}

    async def call_tool(context: object, params: mcp_types.CallToolRequestParams) -> Any:
        if (tool := tools.TOOLS.get(params.name)) is None:
            raise MCPError(mcp_types.INVALID_PARAMS, f"Unknown tool {params.name[:80]!r}.")
        envelope = await trio.to_thread.run_sync(
            tools.use, receiver, tool, params.arguments or {}, abandon_on_cancel=True
        )
        return mcp_types.CallToolResult(
            content=[mcp_types.TextContent(type="text", text=inert(envelope))],
            structured_content=envelope,
            is_error=not envelope["ok"],
        )

    async def initialized(context: object, params: object) -> None:
        greeted.set()

    server: Server[Any] = Server(
        "ryvna-channel",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.add_notification_handler("notifications/initialized", mcp_types.NotificationParams, initialized)
    options = server.create_initialization_options(experimental_capabilities={"claude/channel": {}})
    # Not sys.stdin itself, whose lock the interpreter needs in order to exit.
    lines = await anyio.open_file(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False)
    async with stdio_server(lines, anyio.wrap_file(cast(IO[str], output))) as (reading, writing):
        # `Server.run` would agree to 2026-07-28, and Claude Code takes no server of that revision as a channel.
        await serve_loop(server, reading, writing, lifespan_state=None, init_options=options)
