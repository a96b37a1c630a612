"""`ryvna bridge`, as a subprocess on real pipes."""

import json
import os
import signal
from contextlib import asynccontextmanager
from subprocess import PIPE

import mcp_types
import pytest
import trio
from hypothesis import example, given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.shared import inbound

from ryvna.client import bridge as limits
from ryvna.client import protocol
from ryvna.core.identity import connections
from ryvna.core.limits import REQUEST_BYTES

from .support.assistant import sdk_client
from .support.client import Shell, answer, relay
from .support.process import RYVNA

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
both_modes = pytest.mark.parametrize("mode", ["legacy", "auto"])
both_eras = pytest.mark.parametrize("meta", [{}, MODERN], ids=["legacy", "modern"])


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, operation, meta=None, **arguments):
    return request(id, "tools/call", name=f"ryvna_{operation}", arguments=arguments, _meta=meta or {})


def cancel(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def envelope(reply):
    """As a client sees it that reads only text."""
    return json.loads(reply["result"]["content"][0]["text"])


class Pipes:
    def __init__(self, process):
        self.process, self.unread = process, b""

    async def send(self, *messages):
        lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
        await self.process.stdin.send_all(b"\n".join(lines) + b"\n")

    async def receive(self):
        while b"\n" not in self.unread:
            piece = await self.process.stdout.receive_some()
            assert piece, await self.process.stderr.receive_some()
            self.unread += piece
        line, self.unread = self.unread.split(b"\n", 1)
        return json.loads(line)

    async def ask(self, message):
        await self.send(message)
        return await self.receive()


def settings(assistant, url=None):
    return os.environ | {"RYVNA_URL": url or assistant.server.url, "RYVNA_API_KEY": assistant.key}


@asynccontextmanager
async def bridged(assistant, url=None, status=0, **variables):
    """Afterwards the bridge must end with its input, having written nothing that the test did not read."""
    process = await trio.lowlevel.open_process(
        [RYVNA, "bridge"], env=settings(assistant, url) | variables, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    try:
        with trio.fail_after(45):
            yield (pipes := Pipes(process))
            await process.stdin.aclose()
            assert (await process.wait(), (await process.stderr.receive_some()).strip()) == (status, b"")
            assert pipes.unread + await process.stdout.receive_some() == b""
    finally:
        process.kill()
        for pipe in (process.stdin, process.stdout, process.stderr):
            await trio.aclose_forcefully(pipe)


def stdio(assistant, mode):
    command = StdioServerParameters(command=RYVNA, args=["bridge"], env=settings(assistant))
    return Client(stdio_client(command), mode=mode)


@both_modes
async def test_the_sdk_sees_what_it_sees_over_http(server, laptop, mode):
    async with stdio(laptop, mode) as piped, sdk_client(f"{server.url}/api/mcp", laptop.key, mode) as direct:
        assert piped.protocol_version == direct.protocol_version
        assert (piped.protocol_version == "2026-07-28") == (mode == "auto")
        assert piped.instructions == direct.instructions
        assert (await piped.list_tools()).tools == (await direct.list_tools()).tools
        saved = await piped.call_tool("ryvna_memory_save", {"content": "Tee\n茶 \u2028🍵"})
        which = {"memory_id": saved.structured_content["data"]["memory_id"]}
        read = await piped.call_tool("ryvna_memory_get", which)
        assert read == await direct.call_tool("ryvna_memory_get", which)
        assert read.structured_content["data"]["content"] == "Tee\n茶 \u2028🍵"


@both_modes
async def test_the_sdk_is_told_of_a_stopped_server_and_of_a_revoked_key(server, laptop, mode):
    async with stdio(laptop, mode) as client:
        await server.stop()
        down = await client.call_tool("ryvna_account_get")
        await server.start()
        assert down.is_error
        assert f"Cannot reach {server.url}" in down.content[0].text
        assert not (await client.call_tool("ryvna_account_get")).is_error
        await server.as_owner(connections.revoke, laptop.id)
        revoked = await client.call_tool("ryvna_account_get")
        assert revoked.structured_content["error"]["code"] == "CONNECTION_REVOKED"
        with pytest.raises(Exception, match="CONNECTION_REVOKED"):
            await client.list_resources()


async def test_ryvos_is_served_and_no_lease_is_taken(laptop, phone):
    hello = {
        "protocolVersion": "2025-03-26",
        "capabilities": {},
        "clientInfo": {"name": "rmcp", "version": "0"},
    }
    await phone.call("connection_message_send", to="@laptop", body="Ping")
    async with bridged(laptop) as bridge:
        opened = await bridge.ask(request(0, "initialize", **hello))
        assert (opened["id"], opened["result"]["protocolVersion"]) == (0, "2025-03-26")
        await bridge.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        listed = await bridge.ask(request(1, "tools/list", _meta={"progressToken": 0}))
        assert "ryvna_connection_inbox_get" in [tool["name"] for tool in listed["result"]["tools"]]
        page = envelope(await bridge.ask(call(2, "connection_inbox_get", {"progressToken": 1})))
        assert [message["body"] for message in page["data"]["messages"]] == ["Ping"]
        assert (await laptop.call("connection_listen"))["receiver_lease_id"]


@both_eras
async def test_a_waiting_call_stalls_no_other_and_cancelling_frees_it(server, laptop, phone, meta):
    async with bridged(laptop) as bridge:
        await bridge.send(*(call(id, "connection_inbox_get", meta, wait_seconds=50) for id in (1, "1")))
        await server.until_waiting(laptop, 2)
        assert (await bridge.ask(call(2, "account_get", meta)))["id"] == 2
        await bridge.send(cancel(1), cancel("unknown"))
        await server.until_waiting(laptop, 1)
        await phone.call("connection_message_send", to="@laptop", body="Ping")
        woken = await bridge.receive()
        assert (woken["id"], envelope(woken)["data"]["messages"][0]["body"]) == ("1", "Ping")


async def test_more_calls_than_run_at_once_are_all_answered(laptop):
    ids = range(2 * limits.CALLS_AT_ONCE)
    async with bridged(laptop) as bridge:
        await bridge.send(*(call(id, "account_get") for id in ids))
        replies = [await bridge.receive() for _ in ids]
    assert sorted(reply["id"] for reply in replies if envelope(reply)["ok"]) == list(ids)


async def test_a_batch_gets_one_answer(laptop):
    async with bridged(laptop) as bridge:
        replies = await bridge.ask([request(1, "ping"), cancel(9), 7, call(2, "account_get")])
    assert {reply["id"]: "result" in reply for reply in replies} == {1: True, 2: True, None: False}


async def test_closing_the_input_drops_a_wait_and_finishes_a_change(server, laptop):
    async with bridged(laptop) as bridge:
        await bridge.send(call(1, "inbox_get", wait_seconds=50))
        await server.until_waiting(laptop)
        await bridge.process.stdin.send_all(json.dumps(call(2, "memory_save", content="Oolong")).encode())
        await bridge.process.stdin.aclose()
        assert envelope(await bridge.receive())["ok"]
    await server.until_waiting(laptop, 0)


@pytest.mark.parametrize("reply", [None, answer(502)], ids=["dropped", "proxy error"])
async def test_a_change_whose_answer_is_lost_is_not_repeated(server, laptop, reply):
    with relay(server.port, lambda _, forward: forward() and reply) as proxy:
        async with bridged(laptop, proxy.url) as bridge:
            lost = envelope(await bridge.ask(call(1, "memory_save", content="Oolong")))
    assert "may have been made" in lost["error"]["message"]
    assert len(proxy.requests) == len((await laptop.call("memory_search"))["results"]) == 1


async def test_the_key_follows_no_redirect_and_uses_no_proxy(server, laptop):
    with (
        relay(server.port, lambda *_: answer(500)) as elsewhere,
        relay(server.port, lambda *_: answer(307, location=f"{elsewhere.url}/api/mcp")) as proxy,
    ):
        async with bridged(laptop, proxy.url, http_proxy=elsewhere.url) as bridge:
            assert "HTTP status 307" in (await bridge.ask(request(1, "tools/list")))["error"]["message"]
    assert elsewhere.requests == []


async def test_junk_is_refused_and_the_next_request_is_served(laptop):
    unreadable = [b"hello", b"\xff\xfe", b'{"id": 1', b"[" * 100_000]
    no_requests = [7, [], {}, request(None, "ping"), request(True, "ping"), [request(1, "ping")] * 33]
    async with bridged(laptop) as bridge:
        for lines, code in ((unreadable, -32700), (no_requests, -32600)):
            for line in lines:
                refusal = await bridge.ask(line)
                assert (refusal["id"], refusal["error"]["code"]) == (None, code)
        for odd in (
            request(1, "no\r\nsuch: method", _meta=MODERN),
            request(1, "tools/call", name="茶\ud800", _meta=MODERN),
            request(1, "tools/call", name=[], arguments=3, _meta=MODERN),
            request(1, "tools/list", _meta=MODERN | {"io.modelcontextprotocol/protocolVersion": 5}),
            request(1, "subscriptions/listen", notifications={}, _meta=MODERN),
            request(1, "ping") | {"params": 3},
        ):
            refusal = await bridge.ask(odd)
            assert (refusal["id"], "error" in refusal) == (1, True), odd
        await bridge.send(b"", b" \r", {"jsonrpc": "2.0", "id": 5, "result": {}}, cancel([]))
        saved_on_windows = b"\xef\xbb\xbf" + json.dumps(request(2, "ping")).encode() + b"\r"
        assert await bridge.ask(saved_on_windows) == {"jsonrpc": "2.0", "id": 2, "result": {}}


async def test_an_oversized_line_is_refused_and_the_next_request_is_served(laptop):
    assert limits.LARGEST_REQUEST_BYTES == REQUEST_BYTES
    async with bridged(laptop) as bridge:
        large = await bridge.ask(call(1, "memory_save", content="x" * REQUEST_BYTES))
        assert (large["id"], envelope(large)["error"]["code"]) == (1, "TOO_LARGE")
        huge = await bridge.ask(call(2, "memory_save", content="x" * limits.LONGEST_LINE_BYTES))
        assert "A line can hold" in huge["error"]["message"]
        assert envelope(await bridge.ask(call(3, "account_get")))["ok"]


async def test_an_interrupt_ends_it_quietly(laptop):
    async with bridged(laptop, status=130) as bridge:
        await bridge.ask(request(1, "ping"))
        bridge.process.send_signal(signal.SIGINT)
        await bridge.process.wait()


async def test_a_closed_output_ends_it_quietly(laptop):
    async with bridged(laptop) as bridge:
        await bridge.process.stdout.aclose()
        await bridge.send(request(1, "ping"))
        await bridge.process.wait()
        bridge.process.stdout = bridge.process.stderr


async def test_without_a_key_it_says_so_and_prints_nothing(laptop, tmp_path):
    done = await Shell(laptop, tmp_path).run("bridge", env={"RYVNA_API_KEY": ""}, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Set RYVNA_API_KEY" in done.stderr


def test_the_protocol_s_names_and_numbers_are_the_sdk_s():
    for name in ("PARSE_ERROR", "INVALID_REQUEST", "INTERNAL_ERROR"):
        assert getattr(protocol, name) == getattr(mcp_types, name)
    assert protocol.REVISION_KEY == mcp_types.PROTOCOL_VERSION_META_KEY
    assert protocol.NAMED_BY == inbound.NAME_BEARING_METHODS


@given(st.text() | st.text(" a=?\t\x7f"))
@example("=?base64?YQ==?=")
@example("=?base64?=")
def test_a_header_value_is_encoded_as_the_sdk_does_it(text):
    assert protocol.header_value(text) == inbound.encode_header_value(text)
