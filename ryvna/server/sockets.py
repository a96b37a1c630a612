"""Repairs to how Hypercorn 0.18 treats a socket, and two savings that together take a third off its work."""

import logging
from math import inf

import h11
import hypercorn.protocol
import hypercorn.trio.run
import trio
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import EventWrapper

from ..service.seats import Seat

log = logging.getLogger(__name__)


class _Socket(TCPServer):
    # From the end of one request until the headers of the next are whole, when to give up on them.
    _idle_until = inf

    async def run(self) -> None:
        """Left alone, an exception on one socket ends the whole server."""
        self._seat = Seat(getattr(self.stream, "transport_stream", self.stream).socket.close)
        await self.protocol_send(Updated(idle=True))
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
        await self.idle_task.stop()

    async def protocol_send(self, event: Event) -> None:
        if not isinstance(event, Updated):
            await super().protocol_send(event)
        elif event.idle:
            self._seat.in_call = False
            self._idle_until = trio.current_time() + self.config.keep_alive_timeout
        else:
            self._idle_until = inf

    async def _idle_timeout(self) -> None:
        """One task for the socket's life. Left alone, each request starts one and cancels it."""
        stopping, patience = self.context.terminated, self.config.keep_alive_timeout
        while (left := self._idle_until - trio.current_time()) > 0 and not stopping.is_set():
            with trio.move_on_after(min(left, patience)):
                await stopping.wait()
        # A socket that is busy when the server stops is closed after its answer.
        if self._idle_until < inf:
            with trio.CancelScope(shield=True):
                await self._initiate_server_close()


class _NextTurn(EventWrapper):
    """What a pipelined request waits for. Left alone, it waits for ever once the socket has closed."""

    closed = False

    async def wait(self) -> None:
        if not self.closed:
            await super().wait()
        if self.closed:
            raise ConnectionAbortedError


class _Http1(H11Protocol):
    _unsent = b""

    async def initiate(self) -> None:
        self.can_read = self._next_turn = _NextTurn()

    async def handle(self, event: Event) -> None:
        await super().handle(event)
        if isinstance(event, Closed):
            self._next_turn.closed = True
            await self._next_turn.set()

    async def _send_h11_event(
        self, event: h11.Data | h11.EndOfMessage | h11.InformationalResponse | h11.Response
    ) -> None:
        """The head goes out with the start of the body. Left alone, a short answer takes three writes."""
        try:
            self._unsent += self.connection.send(event) or b""
        except h11.LocalProtocolError:
            if self.connection.their_state != h11.ERROR:
                raise
        if self._unsent and not (isinstance(event, h11.Response) and self._body_follows(event)):
            data, self._unsent = self._unsent, b""
            await self.send(RawData(data))

    def _body_follows(self, head: h11.Response) -> bool:
        """A body of known length is at hand. A stream's first bytes may be late, or never come."""
        sized = dict(head.headers).get(b"content-length", b"0") != b"0"
        return sized and self.stream is not None and self.stream.scope.get("method") != "HEAD"

    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2, in which Hypercorn holds a slow client's whole download in memory."""


def repair_hypercorn() -> None:
    hypercorn.trio.run.TCPServer = _Socket  # type: ignore[attr-defined]
    hypercorn.protocol.H11Protocol = _Http1  # type: ignore[attr-defined]
