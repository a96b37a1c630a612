"""Servers for the gateway to list, and a Ryvna that lists them.

async with gateway(tmp_path, tools=plain(tmp_path, tier_override="t2")) as (server, laptop):
    assert text(await use(laptop, "mcp__tools__echo", text="hi")) == "hi"
"""

import json
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import tomlkit

from ryvna.core.gateway import grants

from .server import running_server

PLAIN_SERVER = str(Path(__file__).with_name("plain_server.py"))
ECHO_SERVER = str(Path(__file__).with_name("echo_server.py"))


def plain(tmp_path=None, env=None, **settings):
    """The entry of a server that starts at once. Given `tmp_path`, it notes its calls there for `calls`."""
    env = (env or {}) | ({"CALLS": str(tmp_path / "calls.jsonl")} if tmp_path else {})
    return {
        "command": sys.executable,
        "args": ["-IS", PLAIN_SERVER],
        "env": env,
        "tier_override": "t0",
    } | settings


def on_sdk(**settings):
    """The entry of a server on the SDK, which takes a second to start."""
    return {"command": sys.executable, "args": ["-P", ECHO_SERVER], "tier_override": "t0"} | settings


@contextmanager
def on_sdk_over_http(transport):
    """Yields the URL."""
    with subprocess.Popen([sys.executable, "-P", ECHO_SERVER, transport], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            process.kill()


def calls(tmp_path):
    """Each [tool, arguments] that reached a `plain` server."""
    noted = tmp_path / "calls.jsonl"
    return [json.loads(line) for line in noted.read_text().splitlines()] if noted.exists() else []


def list_servers(folder, **servers):
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "ryvna.toml").write_text(tomlkit.dumps({"mcp": {"servers": servers}}))


@asynccontextmanager
async def gateway(tmp_path, **servers):
    """Yields a running server that lists these, and ana's assistant, which is granted them all."""
    list_servers(tmp_path / "data", **servers)
    async with running_server(tmp_path / "data") as server:
        laptop = await server.connect("Laptop", alias="laptop")
        for name in servers:
            await server.as_owner(grants.grant, laptop.id, name)
        yield server, laptop


async def use(assistant, tool, /, **arguments):
    """The result of a call, or the JSON-RPC error."""
    params = {"name": tool, "arguments": arguments}
    answer = (
        await assistant.post({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    ).json()
    return answer.get("result") or answer["error"]


async def listed(assistant):
    """The gateway's tools, by name."""
    answer = (await assistant.post({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).json()
    return {tool["name"]: tool for tool in answer["result"]["tools"] if tool["name"].startswith("mcp__")}


def text(result):
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def refusal(result, code="UPSTREAM_UNAVAILABLE"):
    """The message of Ryvna's own error."""
    assert result["structuredContent"]["error"]["code"] == code, result
    return result["structuredContent"]["error"]["message"]
