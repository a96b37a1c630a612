"""The gateway as a client: of good servers on every transport, and of bad ones."""

import json
import logging
import re
import signal
import subprocess
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx2
import pytest
import trio

from ryvna.core.gateway.records import GRANTS
from ryvna.core.gateway.states import STATES
from ryvna.service.gateway import config_files, upstream
from ryvna.service.gateway.config import ServerConfig
from ryvna.service.gateway.link import LINES_A_MINUTE
from ryvna.service.gateway.probe import try_server
from ryvna.service.gateway.schemas import portable_schema

from .support.assistant import MCP_HEADERS, sdk_client
from .support.upstreams import (
    calls,
    gateway,
    list_servers,
    listed,
    on_sdk,
    on_sdk_over_http,
    plain,
    refusal,
    text,
    use,
)
from .test_mcp import MODERN, request

SECRET = "s3cret-of-the-upstream"


@pytest.fixture(scope="module")
def urls():
    with on_sdk_over_http("streamable-http") as streamable, on_sdk_over_http("sse") as sse:
        yield {"streamable-http": streamable, "sse": sse}


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO)
    return caplog


def stored(server, table=STATES):
    with server.service.store.read() as tx:
        return {each.server: each for each in table.scan(tx)}


def alive(*pids):
    found = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True)
    return any(not state.startswith(b"Z") for state in found.stdout.split())


async def about(laptop, name="s"):
    return json.loads(text(await use(laptop, f"mcp__{name}__about")))


async def check_sdk_server(tmp_path, entry):
    async with gateway(tmp_path, s=entry) as (server, laptop):
        assert text(await use(laptop, "mcp__s__echo", text="hi")) == "hi"
        for mode in ("auto", "legacy"):
            async with sdk_client(f"{server.url}/api/mcp", laptop.key, mode) as client:
                assert (await client.call_tool("mcp__s__picture")).content[0].mime_type == "image/png"
                said = await client.call_tool("mcp__s__echo", {"text": "é", "times": 600_000})
                assert said.structured_content == {"result": "é" * 600_000}


async def test_an_sdk_server_over_stdio(tmp_path):
    await check_sdk_server(tmp_path, on_sdk())


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
async def test_an_sdk_server_over_http(tmp_path, urls, transport, named):
    entry = {"url": urls[transport], "tier_override": "t0"} | ({"transport": transport} if named else {})
    await check_sdk_server(tmp_path, entry)


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_a_changed_list_is_followed(tmp_path, urls, era):
    entry = plain() if era == "legacy" else {"url": urls["streamable-http"], "tier_override": "t0"}
    async with gateway(tmp_path, s=entry) as (server, laptop):
        await use(laptop, "mcp__s__grow")
        await server.until(lambda: "mcp__s__grown" in stored(server)["s"].tools)
        assert "mcp__s__grown" in await listed(laptop)


async def test_a_call_reaches_the_server_exactly_as_made(tmp_path):
    async with gateway(tmp_path, s=plain(tmp_path)) as (_, laptop):
        assert len(await listed(laptop)) == 12  # Three pages.
        assert text(await use(laptop, "mcp__s__echo", text="héllo", other=None)) == "héllo"
        assert calls(tmp_path) == [["echo", {"text": "héllo", "other": None}]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_results_and_errors_pass_through_whole(tmp_path, mode):
    content = [
        {"type": "text", "text": "a", "annotations": {"priority": 0.5}},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "b"}},
    ]
    async with (
        gateway(tmp_path, s=plain()) as (server, laptop),
        sdk_client(f"{server.url}/api/mcp", laptop.key, mode) as client,
    ):
        for failed in (False, True):
            sent = {"content": content, "structuredContent": {"a": [1, None], "b": None}, "isError": failed}
            got = (await client.call_tool("mcp__s__reply", sent)).model_dump(by_alias=True, exclude_none=True)
            assert {key: got[key] for key in sent} == sent
        error = {"code": -32000, "message": "No such city", "data": {"city": "Oz"}}
        result = await client.call_tool("mcp__s__error", error)
        assert (result.is_error, result.structured_content) == (True, {"error": error})


async def test_structured_content_that_is_no_object_is_wrapped_only_for_a_legacy_client(tmp_path, urls):
    async with gateway(tmp_path, s={"url": urls["streamable-http"], "tier_override": "t0"}) as (_, laptop):
        result = await use(laptop, "mcp__s__numbers")
        assert (text(result), result["structuredContent"]) == ("[1, 2]", {"result": [1, 2]})
        modern = await laptop.post(*request(MODERN, "tools/call", name="mcp__s__numbers", arguments={}))
        assert modern.json()["result"]["structuredContent"] == [1, 2]


async def test_calls_to_one_server_run_at_once(tmp_path):
    async def half():
        assert text(await use(laptop, "mcp__s__pair")) == "together"

    async with gateway(tmp_path, s=plain(timeout_secs=20)) as (_, laptop), trio.open_nursery() as nursery:
        nursery.start_soon(half)
        nursery.start_soon(half)


async def test_sampling_and_elicitation_are_declined(tmp_path):
    form = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}
    questions = {"sampling/createMessage": {"messages": [], "maxTokens": 1}, "elicitation/create": form}
    async with gateway(tmp_path, s=plain()) as (_, laptop):
        for method, params in questions.items():
            answer = json.loads(text(await use(laptop, "mcp__s__ask", method=method, params=params)))
            assert "not supported" in answer["error"]["message"]


async def test_a_server_that_insists_on_the_handshake_gets_it(tmp_path):
    async with gateway(tmp_path, s=plain(env={"QUIRK": "strict"})) as (_, laptop):
        assert text(await use(laptop, "mcp__s__echo", text="hi")) == "hi"


async def test_without_auto_connect_a_server_starts_at_first_use(tmp_path):
    async with gateway(tmp_path, s=plain(auto_connect=False)) as (server, laptop):
        assert await listed(await server.connect("Ungranted")) == {}
        assert stored(server)["s"].state == "idle"
        assert "mcp__s__echo" in await listed(laptop)


async def test_a_subprocess_gets_none_of_ryvnas_settings(tmp_path, monkeypatch):
    for name in ("RYVNA_ANYTHING", "RESEND_ANYTHING", "ORDINARY"):
        monkeypatch.setenv(name, "set")
    async with gateway(tmp_path, s=plain(env={"OWN": "set"})) as (_, laptop):
        seen = await about(laptop)
    assert {name for name, value in seen["env"].items() if value == "set"} == {"ORDINARY", "OWN"}
    assert seen["cwd"] == "/"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "no-such-program"}, "could not be started: no-such-program"),
        ({"command": "false"}, "exited with status 1"),
        (plain(env={"QUIRK": "silent"}, timeout_secs=1), "did not answer within 1 seconds"),
        (plain(env={"QUIRK": "junk"}, timeout_secs=5), "printed text that is not MCP"),
        (plain(env={"QUIRK": "endless"}), "100 pages"),
        (plain(env={"KEY": "${NEVER_SET}"}), "NEVER_SET"),
    ],
)
async def test_a_server_that_cannot_connect_is_reported(tmp_path, entry, cause):
    async with gateway(tmp_path, bad=entry, good=plain()) as (server, laptop):
        message = refusal(await use(laptop, "mcp__bad__echo"))
        assert cause in message
        assert "was not run" in message
        await server.until(lambda: cause in stored(server)["bad"].detail)
        assert text(await use(laptop, "mcp__good__echo", text="hi")) == "hi"


NOTICE = '{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n'


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("crash", {}, "exited with status 3"),
        ("flood", {"text": "x" * 100}, "more than 16 MiB"),
        ("flood", {"text": "junk\n"}, "flooded"),
        ("flood", {"text": NOTICE}, "flooded"),
        ("flood", {"text": '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'}, "flooded"),
        ("hang", {}, "did not answer"),
        ("reply", {"content": 5}, "not MCP"),
    ],
)
async def test_a_call_that_goes_wrong_is_not_repeated_and_the_next_works(tmp_path, tool, arguments, cause):
    entry = plain(tmp_path, timeout_secs=2 if tool == "hang" else 60)
    async with gateway(tmp_path, s=entry) as (_, laptop):
        message = refusal(await use(laptop, f"mcp__s__{tool}", **arguments))
        assert cause in message
        assert "may have run" in message
        assert text(await use(laptop, "mcp__s__echo", text="hi")) == "hi"
        assert [name for name, _ in calls(tmp_path)] == [tool, "echo"]


async def test_hung_servers_hold_up_neither_the_start_nor_a_list(tmp_path, monkeypatch):
    monkeypatch.setattr(upstream, "LISTING_PATIENCE_SECONDS", 0.2)
    hung = {f"hung{n}": {"command": "sleep", "args": ["100"]} for n in range(10)}
    async with gateway(tmp_path, **hung, s=plain()) as (server, laptop):
        await use(laptop, "mcp__s__echo")
        assert "mcp__s__echo" in await listed(laptop)
        assert {stored(server)[name].state for name in hung} == {"starting"}


@pytest.mark.parametrize("connects", [False, True])
async def test_a_server_that_keeps_failing_does_not_keep_writing(tmp_path, monkeypatch, connects):
    monkeypatch.setattr(upstream, "LONGEST_PAUSE_SECONDS", 0.01)
    async with gateway(tmp_path, s=plain() if connects else {"command": "false"}) as (server, laptop):
        failing = server.service.upstreams.servers["s"]

        async def fail_until(count):
            while failing._failures < count:
                await use(laptop, "mcp__s__crash")
            await server.until(lambda: stored(server)["s"] == failing.lasting_state)

        await fail_until(3)
        before = stored(server)
        await fail_until(failing._failures + 2)
        assert stored(server) == before
        assert before["s"].state == "failed"


async def test_what_a_server_prints_is_logged_clean_and_bounded(tmp_path, log, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    async with gateway(tmp_path, s=plain(env={"API_KEY": "${TOKEN}"})) as (server, laptop):
        assert text(await use(laptop, "mcp__s__print", to="stdout", text=f"junk {SECRET}")) == "printed"
        await use(laptop, "mcp__s__print", to="stderr", text=f"\x1b[31mkey\x07 {SECRET}\n" + "more\n" * 1000)
        await server.until(lambda: "prints too much" in log.text)
        assert SECRET not in str(await use(laptop, "mcp__s__error", code=1, message=SECRET, data=[SECRET]))
    assert {"s: junk [secret]", "s: key [secret]"} <= set(log.messages)
    assert log.messages.count("s: more") < LINES_A_MINUTE
    assert SECRET not in log.text


@asynccontextmanager
async def web_server(answer):
    """Yields its URL and the requests that it got. `answer(request)` yields the pieces of a response."""
    requests = []

    async def serve(stream):
        with suppress(trio.BrokenResourceError):
            request = await stream.receive_some()
            while request.startswith(b"POST") and not request.endswith(b"}"):
                request += await stream.receive_some() or b"}"
            requests.append(request)
            for piece in answer(request):
                await stream.send_all(piece)

    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
        yield f"http://127.0.0.1:{listener.socket.getsockname()[1]}/mcp", requests
        nursery.cancel_scope.cancel()


def head(status, *headers):
    return "\r\n".join([f"HTTP/1.1 {status} X", "connection: close", *headers, "", ""]).encode()


JSON, EVENTS = "content-type: application/json", "content-type: text/event-stream"
MEGABYTES = [b"x" * 2**20] * 64


@pytest.mark.parametrize(
    ("transport", "pieces", "cause"),
    [
        ("http", [head(401), SECRET.encode()], "HTTP status 401"),
        ("http", [head(404)], "HTTP status 404"),
        ("http", [head(200, JSON), SECRET.encode()], "not MCP"),
        ("http", [head(200, "content-type: text/html"), b"<p>"], "not MCP"),
        ("http", [head(200, JSON, "content-encoding: gzip")], "compressed"),
        ("streamable-http", [head(200, JSON), *MEGABYTES], "more than 16 MiB"),
        ("sse", [head(200, EVENTS), b"data: ", *MEGABYTES], "too large"),
    ],
)
async def test_a_bad_web_server_is_reported_without_secrets(tmp_path, log, transport, pieces, cause):
    async with web_server(lambda request: pieces) as (url, requests):
        headers = {"x-key": SECRET}
        state = await try_server(
            ServerConfig("s", transport, url=f"{url}?key={SECRET}", headers=headers, secrets=(SECRET,))
        )
    assert (state.state, cause in state.detail) == ("failed", True), state
    assert f"x-key: {SECRET}".encode() in requests[0]
    assert SECRET not in state.detail + log.text


async def test_headers_do_not_follow_a_redirect_to_another_origin():
    async with (
        web_server(lambda request: [head(404)]) as (elsewhere, leaked),
        web_server(lambda request: [head(307, f"location: {elsewhere}")]) as (url, _),
    ):
        state = await try_server(ServerConfig("s", "http", url=url, headers={"x-key": SECRET}))
    assert "redirects" in state.detail
    assert leaked == []


@pytest.mark.parametrize(("status", "cause"), [(502, "HTTP status 502"), (404, "no longer knew the session")])
async def test_a_legacy_web_server_that_fails_one_call(tmp_path, status, cause):
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        },
        "tools/list": {"tools": [{"name": name, "inputSchema": {}} for name in ("good", "bad")]},
        "tools/call": {"content": [{"type": "text", "text": "fine"}]},
    }

    def answer(request):
        message = json.loads(request.partition(b"\r\n\r\n")[2] or "{}")
        if b'"bad"' in request:
            return [head(status)]
        if message.get("method") not in results:
            return [head(202 if "initialized" in message.get("method", "") else 405)]
        body = {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}
        return [head(200, JSON, "mcp-session-id: 1"), json.dumps(body).encode()]

    async with (
        web_server(answer) as (url, requests),
        gateway(tmp_path, s={"url": url, "tier_override": "t0"}) as (_, laptop),
    ):
        assert cause in refusal(await use(laptop, "mcp__s__bad"))
        assert text(await use(laptop, "mcp__s__good")) == "fine"
    assert sum(b'"bad"' in each for each in requests) == 1


async def test_an_edit_restarts_only_what_changed_and_a_bad_one_nothing(tmp_path):
    async with gateway(tmp_path, same=plain(), edited=plain(), gone=plain()) as (server, laptop):
        upstreams = server.service.upstreams
        same, edited, gone = [(await about(laptop, name))["pid"] for name in ("same", "edited", "gone")]
        (server.folder / "ryvna.toml").write_text("[mcp")
        await server.until(lambda: upstreams.problem)
        assert (await about(laptop, "gone"))["pid"] == gone

        list_servers(server.folder, same=plain(), edited=plain(env={"NEW": "1"}))
        await server.until(lambda: "gone" not in stored(server))
        assert upstreams.problem is None
        assert (await about(laptop, "same"))["pid"] == same
        assert (await about(laptop, "edited"))["env"]["NEW"] == "1"
        assert stored(server, GRANTS).keys() == {"same", "edited"}
        await server.until(lambda: not alive(edited, gone))


async def test_a_server_removed_while_ryvna_was_down_loses_its_grants(tmp_path):
    async with gateway(tmp_path, s=plain(), kept=plain()) as (server, _):
        await server.stop()
        list_servers(server.folder, kept=plain())
        await server.start()
        assert stored(server, GRANTS).keys() == stored(server).keys() == {"kept"}


async def test_a_stop_answers_a_call_in_flight_and_ends_every_process(tmp_path):
    async def wait_in_vain():
        assert "was stopped. The call may have run" in refusal(await use(laptop, "mcp__s__echo"))

    async with gateway(tmp_path, s=plain()) as (server, laptop):
        pids = json.loads(text(await use(laptop, "mcp__s__spawn")))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait_in_vain)
            await server.until(lambda: server.service.upstreams.servers["s"].calls_in_flight)
            await server.stop()
        assert not alive(*pids)
        await server.start()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_ryvna(installation, how):
    installation.account()
    made = installation.key("Laptop")
    list_servers(installation.folder, s=plain())
    installation.run("mcp", "grant", "s", made["connection_id"])
    ryvna = installation.serve()
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "mcp__s__spawn"}}
    headers = MCP_HEADERS | {"authorization": f"Bearer {made['api_key']}"}
    pids = json.loads(text(httpx2.post(f"{ryvna.url}/api/mcp", json=call, headers=headers).json()["result"]))
    assert all(map(alive, pids))
    ryvna.send_signal(how)
    assert ryvna.wait() == (0 if how == signal.SIGTERM else -how)

    async def ended():
        with trio.fail_after(30):
            while alive(*pids):
                await trio.lowlevel.checkpoint()

    trio.run(ended)


async def test_a_probe_tells_the_tools_or_the_last_words(tmp_path):
    list_servers(
        tmp_path / "data", good=plain(), bad={"command": "sh", "args": ["-c", "echo no key >&2; exit 2"]}
    )
    servers = config_files.load(tmp_path / "data").servers
    assert "mcp__good__echo" in (await try_server(servers["good"])).tools
    assert (
        await try_server(servers["bad"])
    ).detail == "It exited with status 2. Its last words were 'no key'."


async def test_names_are_made_portable_without_collisions(tmp_path):
    names = ["get-user", "get_user", "getUser", "readFile", "x" * 60, "x" * 61, "天気"]
    tools = json.dumps([{"name": name, "inputSchema": {"type": "object"}} for name in names])
    async with gateway(tmp_path, s=plain(env={"TOOLS": tools})) as (_, laptop):
        shown = await listed(laptop)
        assert [text(await use(laptop, name)) for name in shown] == names
        assert text(await use(laptop, "mcp__s__get_user")) == "get_user"
    assert "mcp__s__read_file" in shown
    for name, tool in shown.items():
        assert re.fullmatch("[a-z0-9_]{1,40}", name)
        assert tool["annotations"].keys() == {
            "readOnlyHint",
            "destructiveHint",
            "idempotentHint",
            "openWorldHint",
        }


async def test_an_unusable_tool_is_left_out_with_the_reason(tmp_path):
    schemas = {
        "fine": {"type": "object"},
        "none": None,
        "text": {"type": "string"},
        "remote": {"properties": {"a": {"$ref": "other.json"}}},
        "spaced": {"properties": {"a b": {}}},
        "broken": {"properties": {"a": 5}},
    }
    tools = json.dumps([{"name": name, "inputSchema": schema} for name, schema in schemas.items()])
    async with gateway(tmp_path, s=plain(env={"TOOLS": tools})) as (server, laptop):
        assert list(await listed(laptop)) == ["mcp__s__fine"]
        reasons = dict(server.service.upstreams.servers["s"].state.left_out)
    assert reasons.keys() == schemas.keys() - {"fine"}
    assert reasons["text"] == "its input is not an object"


STRING, NUMBER = {"type": "string"}, {"type": "number"}
TREE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/tree"}}}


@pytest.mark.parametrize(
    ("given", "made"),
    [
        ({"type": ["string", "null"], "default": None}, STRING),
        ({"anyOf": [STRING, {"type": "null"}], "title": "A"}, STRING | {"title": "A"}),
        ({"type": ["string", "number"]}, {"anyOf": [STRING, NUMBER]}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"const": "x"}, STRING | {"enum": ["x"]}),
        ({"$ref": "#/$defs/tree"}, {"type": "object", "properties": {"next": {"type": "object"}}}),
    ],
)
def test_an_argument_is_made_portable(given, made):
    schema = {"properties": {"a": given}, "$defs": {"tree": TREE}, "additionalProperties": False}
    assert portable_schema(schema) == {"type": "object", "properties": {"a": made}}


def test_choices_at_the_root_become_one_object():
    choices = [{"properties": {"id": STRING, name: NUMBER}, "required": ["id", name]} for name in "ab"]
    fields = {"id": STRING, "a": NUMBER, "b": NUMBER}
    assert portable_schema({"oneOf": choices}) == {"type": "object", "properties": fields, "required": ["id"]}


async def test_two_servers_never_share_tool_names(tmp_path):
    async with gateway(tmp_path, **{"my_s": plain(), "My-S": plain()}) as (server, laptop):
        assert len(await listed(laptop)) == 12
        assert server.service.upstreams.serving("mcp__my_s__echo").config.name == "my_s"
        await server.until(lambda: "same names as those of my_s" in stored(server)["My-S"].detail)


async def test_added_patterns_are_taken_up(tmp_path):
    async with gateway(tmp_path) as (server, _):
        (server.folder / "ryvna.toml").write_text('[mcp]\ndangerous_patterns = ["launch"]')
        upstreams = server.service.upstreams
        await server.until(lambda: upstreams.patterns.assess("s", "t", "t0", {"a": "launch"}).tier == "t3")


def test_a_bad_file_stops_the_start(installation):
    list_servers(installation.folder, s=plain(timeuot_secs=1))
    assert "timeuot_secs" in installation.fails("serve", "--port", "0")
