"""Repairs to how Hypercorn 0.18 treats a socket. The tests in `test_sockets.py` fail without each of them."""

import logging

import h11
import hypercorn.protocol
import hypercorn.trio.run
import trio
from hypercorn.events import Closed, Event
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import EventWrapper

from ..service.seats import Seat

log = logging.getLogger(__name__)


class _Socket(TCPServer):
    _client_is_done = False

    async def run(self) -> None:
        """Left alone, an exception on one socket ends the whole server."""
        self._seat = Seat(getattr(self.stream, "transport_stream", self.stream).socket.close)
        try:
            await super().run()
        except* (OSError, trio.ClosedResourceError):
            pass
        except* Exception as errors:
            log.warning("Dropped a connection: %s", type(errors.exceptions[0]).__name__)
        finally:
            self._seat.leave()

    async def _read_data(self) -> None:
        """Left alone, a socket that its client has closed is kept until the idle timer runs out."""
        await super()._read_data()
        self._client_is_done = True
        await self.idle_task.stop()

    async def _idle_timeout(self) -> None:
        """This runs from the end of one request until the headers of the next are whole."""
        self._seat.in_call = False
        if not self._client_is_done:
            await super()._idle_timeout()


class _NextTurn(EventWrapper):
    """What a pipelined request waits for. Left alone, it waits for ever once the socket has closed."""

    closed = False

    async def wait(self) -> None:
        if not self.closed:
            await super().wait()
        if self.closed:
            raise ConnectionAbortedError


class _Http1(H11Protocol):
    async def initiate(self) -> None:
        self.can_read = self._next_turn = _NextTurn()

    async def handle(self, event: Event) -> None:
        await super().handle(event)
        if isinstance(event, Closed):
            self._next_turn.closed = True
            await self._next_turn.set()

    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2, in which Hypercorn holds a slow client's whole download in memory."""


def repair_hypercorn() -> None:
    hypercorn.trio.run.TCPServer = _Socket  # type: ignore[attr-defined]
    hypercorn.protocol.H11Protocol = _Http1  # type: ignore[attr-defined]
