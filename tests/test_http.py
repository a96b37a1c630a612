"""REST, and what happens to a request before any operation sees it."""

import socket

import pytest
import trio

from ryvna.core.catalog import OPERATIONS
from ryvna.server import gate, hosting

from .support.server import running_server


def code_of(response):
    return response.status_code, response.json()["error"]["code"]


async def test_rest_takes_arguments_from_path_query_body_and_header(server, laptop):
    headers = laptop.headers | {"idempotency-key": "once"}
    file = {"name": "é &.txt", "text": "a"}
    first, again = [
        (await server.http.post("/api/v1/files/text", json=file, headers=headers)).json()["data"]
        for _ in range(2)
    ]
    assert (first["replayed"], again["replayed"]) == (False, True)
    conflicting = await server.http.post(
        "/api/v1/files/text", json=file | {"idempotency_key": "b"}, headers=headers
    )
    assert code_of(conflicting) == (400, "INVALID_ARGUMENT")

    assert (await laptop.rest("file_list", query="é &", limit=1)).json() == await laptop.attempt("file_list")
    stale = await laptop.rest("file_delete", file_id=first["file_id"], expected_current_version_id="ver_0")
    assert code_of(stale) == (409, "VERSION_CONFLICT")
    gone = await laptop.rest(
        "file_delete", file_id=first["file_id"], expected_current_version_id=first["version_id"]
    )
    assert gone.json()["ok"]


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b'{"name": "\xff"}', b'{"name":"\\udc00","text":""}', b'{"a":' + b"[" * 100_000],
    ids=len,
)
async def test_a_malformed_body_is_refused(server, laptop, body):
    response = await server.http.post("/api/v1/files/text", content=body, headers=laptop.headers)
    assert code_of(response) == (400, "INVALID_ARGUMENT")


@pytest.mark.parametrize("query", ["limit=1&limit=2", "query=%ff", "nonsense=1"])
async def test_a_malformed_query_is_refused(server, laptop, query):
    assert code_of(await server.http.get(f"/api/v1/files?{query}", headers=laptop.headers)) == (
        400,
        "INVALID_ARGUMENT",
    )


async def test_unknown_routes_and_methods_answer_in_the_envelope(server, laptop):
    for path in ("/api/v1/nothing", "/api/v1//files", "/api/v1/files/", "/nothing"):
        assert code_of(await server.http.get(path, headers=laptop.headers)) == (404, "NOT_FOUND")
    response = await server.http.put("/api/v1/account", headers=laptop.headers)
    assert (code_of(response), response.headers["allow"]) == ((405, "METHOD_NOT_ALLOWED"), "GET, HEAD")


@pytest.mark.parametrize("path", ["/api/mcp", "/api/v1/memories"])
async def test_a_body_over_a_mebibyte_is_refused_declared_or_not(server, laptop, path):
    async def in_pieces():
        for _ in range(80):
            yield b" " * 65_536

    for content in (b" " * (2**20 + 1), b" " * 2**23, in_pieces()):
        assert code_of(await server.http.post(path, content=content, headers=laptop.headers)) == (
            413,
            "TOO_LARGE",
        )
    assert (await server.http.post(path, content=b" " * 2**23)).status_code == 401


@pytest.mark.parametrize("path", ["/api/mcp", "/api/v1/memories"])
async def test_json_of_too_many_values_is_refused_undecoded(server, laptop, path):
    for many in ([0] * 20_001, [[[[]]]] * 7_000, dict.fromkeys(map(str, range(50_000)), "\\")):
        refused = await server.http.post(path, json={"unknown": many}, headers=laptop.headers)
        assert code_of(refused) == (413, "TOO_LARGE")


async def test_punctuation_in_a_text_is_not_counted_as_values(server, laptop):
    for name, text in {"a": ",]}" * 21_000, "b": '",' * 32_000, "c": '\\",,' * 16_000}.items():
        sent = {"content_type": "text/plain; a=\\", "name": name, "text": text}
        saved = await server.http.post("/api/v1/files/text", json=sent, headers=laptop.headers)
        assert saved.json()["data"]["size"] == len(text)


async def test_openapi_describes_every_operation(server):
    document = (await server.http.get("/api/v1/openapi.json")).json()
    assert document["openapi"].startswith("3.1")
    routes = [each for path in document["paths"].values() for each in path.values()]
    assert {each["operationId"] for each in routes if "tags" in each} == set(OPERATIONS)


async def test_only_known_host_names_are_answered(tmp_path):
    async with running_server(
        tmp_path, public_url="https://ryvna.example.org", allowed_hosts=["box.lan"]
    ) as server:
        machine = socket.gethostname().partition(".")[0]
        for host in (
            "localhost:1",
            "LOCALHOST",
            "[::1]:7986",
            "192.0.2.7",
            "ryvna.example.org",
            "box.lan",
            f"{machine}.local",
        ):
            assert (await server.http.get("/healthz", headers={"host": host})).json()["data"][
                "status"
            ] == "ok"
        for host in ("evil.example", "localhost.evil.example", "localhost@evil.example", "127.0.0.1/x", ""):
            for path in ("/healthz", "/api/mcp", "/api/v1/account"):
                response = await server.http.get(path, headers={"host": host})
                assert response.status_code == 421 and "RYVNA_ALLOWED_HOSTS" in response.text


async def test_pages_of_other_sites_are_refused(server, laptop):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert (await laptop.post(ping, {"origin": server.url})).status_code == 200
    for origin in ("https://evil.example", "http://192.0.2.7", "http://127.0.0.1:1", "null", ""):
        assert code_of(await laptop.post(ping, {"origin": origin})) == (403, "ORIGIN_NOT_ALLOWED")


@pytest.mark.parametrize("path", ["/healthz", "/api/v1/account"])
@pytest.mark.parametrize(
    ("wish", "idle_seconds"), [("close", 0), ("keep-alive", hosting.IDLE_SOCKET_SECONDS)]
)
async def test_sockets_are_closed_when_asked_or_idle(server, timers, path, wish, idle_seconds):
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: {wish}\r\n\r\n".encode()
    for _ in range(5):
        async with await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
            await stream.send_all(request)
            assert (await stream.receive_some()).endswith(b"}")
            await trio.testing.wait_all_tasks_blocked()
            timers.jump(idle_seconds)
            with trio.fail_after(30):
                assert await stream.receive_some() == b""


async def test_a_body_that_stops_arriving_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "STALL_SECONDS", 0.02)
    async with running_server(tmp_path) as server:
        key = (await server.connect("Laptop")).key
        async with await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
            head = f"POST /api/mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
            await stream.send_all(f"{head}Content-Length: 10\r\n\r\n{{".encode())
            with trio.fail_after(30):
                assert b"".join([data async for data in stream]).startswith(b"HTTP/1.1 408")
