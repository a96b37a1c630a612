"""The channel in the real Claude Code, and a wake notice through a real ntfy server."""

import json
import shlex
import socket

import httpx2
import pytest

from .assistants import ClaudeCode
from .models import claude_calling, scripted_model
from .sandbox import INSTALLED

pytestmark = pytest.mark.clients

CHANNEL_TOOLS = {"account", "connections", "inbox", "send", "received", "thread"}


def test_claude_code_loads_the_channel_and_gives_its_tools_to_the_model(owner, installation, sandbox):
    owner.serve()
    made = installation.key("Channel")
    profile = ["--config", str(sandbox.home / ".ryvna" / "channel.json")]
    installation.run("channel", "login", "--url", owner.url, "--key-stdin", *profile, input=made["api_key"])
    saved = installation.json("channel", "print-config", "--out", str(sandbox.home / "mcp.json"), *profile)

    with scripted_model(claude_calling("mcp__ryvna-channel__ryvna_account")) as model:
        ClaudeCode(sandbox, model.url)
        sandbox.environment["ENABLE_TOOL_SEARCH"] = "false"  # Otherwise the model gets only their names.
        launch = saved["command"].replace("--resume", "-p Go")
        sandbox.run(f"{launch} --allowedTools mcp__ryvna-channel__ryvna_account")

    asked = [json.loads(request.body) for request in model.requests if "/messages" in request.path]
    offered = {tool["name"] for request in asked for tool in request.get("tools", ())}
    assert {name for name in offered if name.startswith("mcp__")} == {
        f"mcp__ryvna-channel__ryvna_{tool}" for tool in CHANNEL_TOOLS
    }
    assert made["connection_id"] in json.dumps([request["messages"] for request in asked])


@pytest.fixture
def ntfy(sandbox):
    """The URL of a server whose settings are empty, so it forwards nothing upstream."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    program, settings = INSTALLED / "ntfy/bin/ntfy", sandbox.write("ntfy.yml", "")
    command = [str(program), "serve", "--config", str(settings), "--listen-http", address]
    with sandbox.terminal(shlex.join(command)) as terminal:
        terminal.expect("Listening on")
        # It says so just before it does.
        with httpx2.Client(transport=httpx2.HTTPTransport(retries=5)) as client:
            assert client.get(f"http://{address}/v1/health").json()["healthy"]
        yield f"http://{address}"


def test_a_wake_notice_is_read_back_from_ntfy(owner, installation, ntfy):
    owner.serve()
    laptop, phone = installation.key("Laptop"), installation.key("Phone")["connection_id"]
    installation.run("connection", "wake", phone, "--ntfy", f"{ntfy}/mail")
    as_laptop = {"RYVNA_URL": owner.url, "RYVNA_API_KEY": laptop["api_key"]}
    installation.run("send", "Phone", "private words", env=as_laptop)

    with httpx2.stream("GET", f"{ntfy}/mail/json?since=all", timeout=30) as topic:
        notice = next(each for each in map(json.loads, topic.iter_lines()) if each["event"] == "message")
    assert notice["title"] == f"[Ryvna wake] {phone}"
    assert phone in notice["message"]
    assert not any(word in json.dumps(notice) for word in ("private", "Laptop", "Phone"))
