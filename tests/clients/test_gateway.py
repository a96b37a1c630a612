"""A real `ryvna serve` in front of the MCP project's own servers. No tool that fetches a URL is called."""

import json
import os
import re
import select
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from ..support.assistant import sdk_client
from .assistants import ClaudeCode
from .models import claude_calling, scripted_model

pytestmark = pytest.mark.clients

EVERYTHING = 'command = "mcp-server-everything"\nargs = ["stdio"]'
CALLS = [
    ("echo", {"message": "Grüße, 世界\n<b>🙂</b>"}),
    ("get-tiny-image", {}),
    ("get-structured-content", {"location": "Chicago"}),
    ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    ("get-resource-links", {"count": 2}),
    ("get-resource-reference", {"resourceId": -1}),
]


class Gateway:
    """A running server, and a connection that is granted every server listed."""

    def __init__(self, installation, sandbox, servers, env):
        settings = [f'[mcp.servers.{name}]\ntier_override = "t0"\n{each}\n' for name, each in servers.items()]
        (installation.folder / "ryvna.toml").write_text("".join(settings))
        made = installation.key("Laptop")
        for name in servers:
            installation.run("mcp", "grant", name, made["connection_id"], env=sandbox.environment)
        self.process = installation.serve(env=sandbox.environment | env)
        self.key, self.url = made["api_key"], f"{self.process.url}/api/mcp"

    def client(self, mode="auto"):
        return sdk_client(self.url, self.key, mode)


@pytest.fixture
def gateway(owner, installation, sandbox):
    return lambda env=None, **servers: Gateway(installation, sandbox, servers, env or {})


@pytest.fixture
def listening(sandbox):
    """Starts server-everything on a port, and gives its URL."""
    with ExitStack() as stack:

        def start(mode):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            # What it says of each request goes nowhere, since nothing reads the terminal.
            line = f"PORT={port} mcp-server-everything {mode} >/dev/null"
            stack.enter_context(sandbox.terminal(line)).expect(f"on port {port}")
            return f"http://127.0.0.1:{port}/{'sse' if mode == 'sse' else 'mcp'}"

        yield start


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "plan.txt").write_text("Plant the quince in March")
    return tmp_path / "notes"


def filesystem(folder):
    return f'command = "mcp-server-filesystem"\nargs = [{json.dumps(str(folder))}]'


def directly(sandbox, program, argument):
    command = str(sandbox.home / "bin" / program)
    server = StdioServerParameters(command=command, args=[argument], env=sandbox.environment)
    return Client(stdio_client(server, sys.stderr), mode="legacy")


async def listed(client):
    return (await client.list_tools()).tools


def named(server, tool):
    return f"mcp__{server}__{tool}".replace("-", "_")


def whole(result):
    return result.model_dump(include={"content", "structured_content", "is_error"})


@pytest.mark.parametrize(
    ("mode", "transport"),
    [
        ("stdio", None),
        ("streamableHttp", "streamable-http"),
        ("sse", "sse"),
        ("streamableHttp", None),
        ("sse", None),
    ],
)
async def test_results_pass_through_whole(gateway, listening, sandbox, mode, transport):
    async with directly(sandbox, "mcp-server-everything", "stdio") as client:
        wanted = [await client.call_tool(*call) for call in CALLS]
    assert {part.type for result in wanted for part in result.content} == {"text", "image", "resource_link"}
    assert wanted[2].structured_content["humidity"] == 82
    assert [result.is_error for result in wanted] == [False] * 5 + [True]

    entry = EVERYTHING if mode == "stdio" else f'url = "{listening(mode)}"'
    running = gateway(all=entry + (f'\ntransport = "{transport}"' if transport else ""))
    for era in ("legacy", "auto"):
        async with running.client(era) as client:
            got = [await client.call_tool(named("all", tool), arguments) for tool, arguments in CALLS]
        assert list(map(whole, got)) == list(map(whole, wanted))


async def test_every_tool_is_listed_and_portable(gateway, sandbox, notes):
    wanted = set()
    for name, *command in [("all", "everything", "stdio"), ("files", "filesystem", str(notes))]:
        async with directly(sandbox, f"mcp-server-{command[0]}", command[1]) as client:
            wanted |= {named(name, tool.name) for tool in await listed(client)}
    async with gateway(all=EVERYTHING, files=filesystem(notes)).client() as client:
        tools = [tool for tool in await listed(client) if tool.name.startswith("mcp__")]
    # That one runs only as a task.
    assert {tool.name for tool in tools} == wanted - {"mcp__all__simulate_research_query"}
    for tool in tools:
        assert re.fullmatch(r"[A-Za-z0-9_]{1,64}", tool.name)
        assert tool.input_schema["type"] == "object"
        assert_portable(tool.input_schema)


def assert_portable(schema):
    assert isinstance(schema["type"], str)
    assert not schema.keys() & {"$ref", "anyOf", "oneOf", "allOf"}
    for each in [schema["items"]] if schema["type"] == "array" else schema.get("properties", {}).values():
        assert_portable(each)


async def test_a_server_is_not_offered_sampling(gateway):
    """This server has its sampling tool only for a client that offers to sample."""
    async with gateway(all=EVERYTHING).client() as client:
        names = [tool.name for tool in await listed(client)]
        assert "mcp__all__echo" in names
        assert not [name for name in names if "sampling" in name]


async def test_a_subprocess_gets_its_own_variables_and_none_of_ryvnas(gateway):
    env = {"RYVNA_METRICS_TOKEN": "m" * 40, "RESEND_NOTE": "private", "COLOUR": "green"}
    async with gateway(env, all=EVERYTHING + '\nenv = { SHADE = "dark" }').client() as client:
        seen = json.loads((await client.call_tool("mcp__all__get_env", {})).content[0].text)
    assert (seen["COLOUR"], seen["SHADE"]) == ("green", "dark")
    assert not [name for name in seen if name.startswith(("RYVNA_", "RESEND_"))]


async def test_a_file_is_read_through_the_filesystem_server(gateway, notes):
    async with gateway(files=filesystem(notes)).client() as client:
        read = await client.call_tool("mcp__files__read_text_file", {"path": str(notes / "plan.txt")})
        missing = await client.call_tool("mcp__files__read_text_file", {"path": str(notes / "none.txt")})
    assert (read.is_error, read.content[0].text) == (False, "Plant the quince in March")
    assert missing.is_error and "ENOENT" in missing.content[0].text


def test_claude_code_reads_a_file_through_the_filesystem_server(gateway, sandbox, notes):
    running, tool = gateway(files=filesystem(notes)), "mcp__ryvna__mcp__files__read_text_file"
    with scripted_model(claude_calling(tool, path=str(notes / "plan.txt"))) as model:
        claude = ClaudeCode(sandbox, model.url)
        sandbox.environment |= {"RYVNA_API_KEY": running.key, "ENABLE_TOOL_SEARCH": "false"}
        claude.add_with_key(running.url)
        sandbox.run(f"claude -p Go --allowedTools {tool}")
    assert any(b"Plant the quince in March" in request.body for request in model.requests)


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
async def test_no_subprocess_outlives_shutdown(gateway, notes, ending):
    # Under a launcher, as npx would start it. The timer keeps it running after its input has closed.
    running = gateway(
        all='command = "sh"\nargs = ["-c", "mcp-server-everything stdio; true"]', files=filesystem(notes)
    )
    async with running.client() as client:
        assert not (await client.call_tool("mcp__all__toggle_simulated_logging", {})).is_error
        assert not (await client.call_tool("mcp__files__list_allowed_directories", {})).is_error
    started = [os.pidfd_open(pid) for pid in descendants(running.process.pid)]
    assert len(started) >= 3
    running.process.send_signal(ending)
    assert running.process.wait(30) == 0
    for process in started:
        assert select.select([process], [], [], 30)[0], "it is still running"
        os.close(process)
