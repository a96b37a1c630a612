"""The MCP endpoint on the wire, in every revision."""

import json

import pytest
import trio

from ryvna.core.catalog import OPERATIONS
from ryvna.core.identity import connections
from ryvna.server.mcp import endpoint, repeats
from ryvna.server.mcp.shortcut import Shortcut

from .support.assistant import MCP_HEADERS

LEGACY = ["2025-03-26", "2025-06-18", "2025-11-25"]
MODERN = "2026-07-28"
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(revision, method, **params):
    """A well-formed message and its headers. With no revision it has no version header."""
    headers = {"mcp-protocol-version": revision} if revision else {}
    if revision == MODERN:
        headers |= {"mcp-method": method} | ({"mcp-name": params["name"]} if "name" in params else {})
        params["_meta"] = MODERN_META
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}, headers


@pytest.mark.parametrize("revision", LEGACY)
async def test_the_handshake_echoes_the_revision_and_starts_no_session(laptop, revision):
    client = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    response = await laptop.post(*request(None, "initialize", **client))
    result = response.json()["result"]
    assert result["protocolVersion"] == revision
    assert not result["capabilities"]["tools"].get("listChanged")
    assert 0 < len(result["instructions"].encode()) <= 2048
    assert "mcp-session-id" not in response.headers
    done = await laptop.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (done.status_code, done.content) == (202, b"")


@pytest.mark.parametrize(
    "method", ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list"]
)
async def test_modern_listings_say_how_they_may_be_cached(laptop, method):
    result = (await laptop.post(*request(MODERN, method))).json()["result"]
    assert (result["cacheScope"], result["resultType"]) == ("private", "complete")
    assert result["ttlMs"] >= 0


async def test_the_tool_list_is_small_and_portable(laptop):
    response = await laptop.post(*request(MODERN, "tools/list"))
    tools = response.json()["result"]["tools"]
    assert [tool["name"] for tool in tools] == [f"ryvna_{name}" for name in OPERATIONS]
    assert len(response.content) <= 19_000
    for tool in tools:
        schema = tool["inputSchema"]
        assert len(tool["name"]) <= 40 and tool["description"]
        assert set(tool["annotations"]) == {
            "readOnlyHint",
            "destructiveHint",
            "idempotentHint",
            "openWorldHint",
        }
        assert schema["type"] == "object"
        assert not any(f'"{word}"' in json.dumps(schema) for word in ("$ref", "anyOf", "oneOf", "allOf"))
        for each in schema["properties"].values():
            assert isinstance(each["type"], str)
            assert each["type"] != "array" or isinstance(each["items"]["type"], str)


def variations(revision):
    """Tool calls that are well-formed, and then ones that are wrong in one way each."""
    message, headers = request(revision, "tools/call", name="ryvna_file_list", arguments={"limit": 5})
    params = message["params"]
    meta = params.get("_meta", {})

    def with_params(**changes):
        return message | {"params": params | changes}

    good = [
        message,
        message | {"id": 'é"\n'},
        with_params(arguments=None),
        with_params(arguments={"nonsense": "<é>"}),
        with_params(_meta=meta | {"progressToken": 3, "vendor/id": "a"}),
    ]
    odd = [
        *(message | {"id": each} for each in (None, 1.5, 1.0, True, [1], 2**70)),
        *(
            message | change
            for change in ({"jsonrpc": "1.0"}, {"extra": 1}, {"params": None}, {"params": []})
        ),
        *(with_params(arguments=each) for each in ([], "{}", 5)),
        *(with_params(name=each) for each in ("ryvna_nothing", "file_list", 5, None)),
        *(with_params(_meta=each) for each in (None, [], {}, meta | {"progressToken": []}, MODERN_META)),
        *(
            with_params(_meta=meta | {name: 5})
            for name in (*MODERN_META, "io.modelcontextprotocol/clientInfo")
        ),
        with_params(task={"ttl": 1}),
        {name: value for name, value in message.items() if name != "id"},
        *(
            json.dumps(message).encode().replace(b"5}", each)
            for each in (b'"\xff"}', b'"\\ud800"}', b"NaN}", b"5")
        ),
        b"",
        b"[" * 100_000,
    ]
    odd_headers = [
        {"accept": "text/event-stream"},
        {"accept": "*/*"},
        {"accept": "APPLICATION/JSON"},
        {"content-type": "text/plain"},
        {"content-type": "application/json; charset=utf-8"},
        {"mcp-protocol-version": "2099-01-01"},
        {"mcp-protocol-version": ""},
        {"mcp-method": "tools/list"},
        {"mcp-name": "ryvna_account_get"},
        {"mcp-name": "=?base64?cnl2bmFfZmlsZV9saXN0?="},
        {"Mcp-Name": "ryvna_file_list"},
    ]
    return [(each, headers) for each in good], [(each, headers) for each in odd] + [
        (message, headers | each) for each in odd_headers
    ]


@pytest.mark.parametrize("revision", [None, *LEGACY, MODERN])
async def test_the_shortcut_answers_exactly_as_the_sdk_does(laptop, revision, monkeypatch):
    good, odd = variations(revision)
    shortcut, taken = Shortcut.answer, []

    async def noting(*args):
        response = await shortcut(*args)
        taken.append(response is not None)
        return response

    async def never(*args):
        return None

    async def answers(way):
        monkeypatch.setattr(Shortcut, "answer", way)
        responses = [await laptop.post(*each) for each in good + odd]
        return [(r.status_code, r.json() if r.content.startswith(b"{") else r.content) for r in responses]

    quick = await answers(noting)
    assert all(taken[: len(good)])
    assert quick == await answers(never)
    assert max(status for status, _ in quick) < 500


@pytest.mark.parametrize("revision", [None, *LEGACY, MODERN])
async def test_an_answer_given_again_is_the_one_that_the_sdk_would_give(laptop, revision, monkeypatch):
    client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    questions = [
        request(revision, "tools/list"),
        request(revision, "tools/list", cursor=5),
        request(revision, "server/discover"),
        *(request(revision, "initialize", protocolVersion=each, **client) for each in LEGACY),
    ]
    odd_headers = [{"accept": "text/plain"}, {"content-type": "text/plain"}, {"mcp-method": "ping"}]
    sent = [
        (message | {"id": number}, headers | odd)
        for message, headers in questions
        for number, odd in [(1, {}), ('é"', {}), (True, {}), *enumerate(odd_headers)]
    ]

    async def answers():
        responses = [await laptop.post(*each) for each in sent]
        return [(r.status_code, r.json() if r.content.startswith(b"{") else r.content) for r in responses]

    repeated = await answers()
    monkeypatch.setattr(repeats, "question_in", lambda body: None)
    assert repeated == await answers()


async def test_batches_work_in_the_one_revision_that_has_them(laptop):
    save, _ = request(None, "tools/call", name="ryvna_file_save_text", arguments={"name": "a", "text": "b"})
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [save, notice, {"jsonrpc": "2.0", "id": 8, "method": "ping"}, 5]
    assert (await laptop.post(batch, {"mcp-protocol-version": "2025-06-18"})).status_code == 400
    saved, pong, nonsense = (await laptop.post(batch)).json()
    assert saved["result"]["structuredContent"]["ok"]
    assert (pong["id"], nonsense["error"]["code"]) == (8, -32600)
    assert (await laptop.post([notice])).status_code == 202
    assert (await laptop.post([])).status_code == 400


async def test_malformed_json_and_unknown_tools_are_protocol_errors(laptop):
    response = await laptop.post(b'{"jsonrpc": ')
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32700)
    unknown = await laptop.post(*request(None, "tools/call", name="ryvna_nothing"))
    assert unknown.json()["error"]["code"] == -32602


async def test_a_call_revoked_inside_the_sdk_is_a_401_too(server, laptop):
    message, _ = request(
        None, "tools/call", name="ryvna_connection_inbox_get", arguments={"wait_seconds": 50}
    )

    async def revoke():
        await server.until_waiting(laptop)
        await server.as_owner(connections.revoke, laptop.id)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(revoke)
        assert (await laptop.post([message])).status_code == 401


async def test_the_endpoint_has_one_address_and_one_method(server, laptop):
    ping, headers = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, MCP_HEADERS | laptop.headers
    assert (await server.http.post("/api/mcp/", json=ping, headers=headers)).json()["result"] == {}
    wrong = await server.http.post("/mcp", json=ping, headers=headers)
    assert wrong.status_code == 404 and "/api/mcp" in wrong.text
    for method in ("GET", "DELETE"):
        assert (await server.http.request(method, "/api/mcp", headers=headers)).status_code == 405


async def test_the_waits_of_a_batch_do_not_add_up(laptop, monkeypatch):
    monkeypatch.setattr(endpoint, "LONGEST_WAIT_SECONDS", 0)
    wait, _ = request(None, "tools/call", name="ryvna_connection_inbox_get", arguments={"wait_seconds": 50})
    with trio.fail_after(30):
        assert len((await laptop.post([wait] * 3)).json()) == 3
