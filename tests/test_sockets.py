"""Clients that speak oddly or go away harm nobody else, and leave nothing behind."""

from pathlib import Path

import httpx2
import pytest
import trio
from quart_trio import QuartTrio

from ryvna.server import exchange, hosting, sockets
from ryvna.service.export import Export

from .support.server import running_server

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
WEBSOCKET = (
    GET
    + b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: YQ==\r\n"
)


@pytest.fixture
def open_sockets(monkeypatch):
    """The sockets that the server is holding."""
    held, run = set(), sockets._Socket.run

    async def noting(self):
        held.add(self)
        try:
            await run(self)
        finally:
            held.remove(self)

    monkeypatch.setattr(sockets._Socket, "run", noting)
    return held


async def first_answer(server, sent):
    async with await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
        await stream.send_all(sent)
        try:
            return await stream.receive_some()
        except trio.BrokenResourceError:
            return b""


@pytest.mark.parametrize(
    "sent",
    [
        WEBSOCKET + b"Sec-WebSocket-Protocol: \xe9\r\n\r\n",
        WEBSOCKET + b"\r\n\x81\x80abcd",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0",
        b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"GET ?a HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET http://[ HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /oauth/authorize HTTP/1.1\r\nHost: [192.0.2.7]\r\n\r\n",
    ],
    ids=["websocket protocol", "early frame", "http2", "connect", "tls", "no path", "bad url", "bad host"],
)
async def test_an_odd_request_ends_only_its_own_socket(server, open_sockets, sent):
    answer = await first_answer(server, sent)
    assert answer == b"" or answer.startswith(b"HTTP/1.1 4")
    await server.until(lambda: not open_sockets)
    assert (await server.http.get("/healthz")).status_code == 200


async def test_an_offer_of_http2_is_answered_in_http1(server):
    offer = GET + b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: A\r\n\r\n"
    assert (await first_answer(server, offer)).startswith(b"HTTP/1.1 200")


async def test_a_socket_is_let_go_as_soon_as_its_client_closes_it(server, open_sockets):
    for _ in range(20):
        async with await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
            await stream.send_all(GET + b"\r\n")
            while not (await stream.receive_some()).endswith(b"}"):
                pass
            await trio.testing.wait_all_tasks_blocked()
    await server.until(lambda: not open_sockets)


@pytest.mark.parametrize("path", ["/healthz", "/api/v1/account"])
async def test_a_short_answer_takes_one_write(server, monkeypatch, path):
    writes, send_all = [], trio.SocketStream.send_all

    async def noting(stream, data):
        if stream.socket.getsockname()[1] == server.port:
            writes.append(data)
        await send_all(stream, data)

    monkeypatch.setattr(trio.SocketStream, "send_all", noting)
    body = (await server.http.get(path)).content
    await trio.testing.wait_all_tasks_blocked()
    assert [write.partition(b"\r\n\r\n")[2] for write in writes] == [body]


async def test_a_head_that_no_body_follows_is_sent_at_once(server, monkeypatch):
    monkeypatch.setattr(exchange, "LINGER_SECONDS", 600)
    unfinished = b"HEAD /api/v1/account HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n"
    with trio.fail_after(30):
        assert (await first_answer(server, unfinished)).startswith(b"HTTP/1.1 40")
        assert (await (await server.browser()).head("/live")).status_code == 200


async def test_a_stream_that_fails_before_its_first_bytes_is_still_answered(server, monkeypatch):
    """A browser takes no answer at all for a stale socket, and posts again."""
    monkeypatch.setattr(Export, "pieces", lambda export: map(Path.read_bytes, [server.folder / "missing"]))
    async with (await server.browser()).stream("POST", "/settings/export") as response:
        assert response.status_code == 200
        with pytest.raises(httpx2.RemoteProtocolError):
            await response.aread()


async def test_the_idle_timer_spares_a_socket_for_as_long_as_its_call_lasts(tmp_path, monkeypatch, timers):
    monkeypatch.setattr(hosting, "IDLE_SOCKET_SECONDS", 20)

    async def rest_of(stream):
        await trio.testing.wait_all_tasks_blocked()
        timers.jump(20)
        with trio.fail_after(10):
            return b"".join([data async for data in stream])

    async with running_server(tmp_path) as server:
        laptop = await server.connect("Laptop")
        wait = GET.replace(b"/healthz", b"/api/v1/direct/inbox?wait_seconds=50")
        async with await trio.open_tcp_stream("127.0.0.1", server.port) as busy:
            await busy.send_all(wait + f"Authorization: Bearer {laptop.key}\r\n\r\n".encode())
            await server.until_waiting(laptop)
            # Half a request does not stop the timer, which this socket starts later.
            async with await trio.open_tcp_stream("127.0.0.1", server.port) as unfinished:
                await unfinished.send_all(GET)
                assert await rest_of(unfinished) == b""
            server.jump(seconds=51)
            assert (await rest_of(busy)).startswith(b"HTTP/1.1 200")


async def test_a_client_that_pipelines_and_vanishes_leaves_nothing(server, laptop, open_sockets):
    path = (await laptop.download_url(await laptop.upload("a", bytes(30_000_000)))).removeprefix(server.url)
    others = set(open_sockets)
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {laptop.key}\r\n\r\n"
    assert (await first_answer(server, request.encode() * 2)).startswith(b"HTTP/1.1 200")
    await server.until(lambda: open_sockets == others)


@pytest.mark.parametrize("path", ["/oauth/token", "/oauth/register", "/oauth/revoke"])
async def test_an_oauth_request_that_stops_arriving_is_dropped(tmp_path, monkeypatch, path):
    monkeypatch.setattr(QuartTrio, "default_config", {**QuartTrio.default_config, "BODY_TIMEOUT": 0.02})
    async with running_server(tmp_path) as server:
        sent = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n".encode()
        with trio.fail_after(30):
            assert (await first_answer(server, sent)).startswith(b"HTTP/1.1 408")
