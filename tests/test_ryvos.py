"""The configuration in docs/clients.md, with requests written after Ryvos's source. Ryvos itself is not run."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

PAGE = (Path(__file__).parents[1] / "docs/clients.md").read_text()
CONFIG = tomllib.loads(re.findall(r"```toml\n(.*?)```", PAGE, re.S)[-1])["mcp"]["servers"]["ryvna"]
PATH = urlsplit(CONFIG["transport"]["url"]).path
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "rmcp", "version": "0"}}


async def post(server, key, **message):
    """With no version header."""
    headers = {name: value.replace("${RYVNA_API_KEY}", key) for name, value in CONFIG["headers"].items()}
    headers["accept"] = "text/event-stream, application/json"
    return await server.http.post(PATH, json={"jsonrpc": "2.0", **message}, headers=headers)


async def call(server, key, tool, **arguments):
    """Ryvos reads only the text."""
    params = {"_meta": {"progressToken": 1}, "name": tool, "arguments": arguments}
    response = await post(server, key, id=2, method="tools/call", params=params)
    return json.loads(response.json()["result"]["content"][0]["text"])


async def test_ryvos_connects_without_a_session_and_reads_its_mail(server, laptop, phone):
    opened = await post(server, laptop.key, id=0, method="initialize", params=HELLO)
    assert opened.json()["result"]["protocolVersion"] == "2025-03-26"
    # With one, Ryvos would send GET and DELETE, which it does without the key.
    assert "mcp-session-id" not in opened.headers
    assert (await post(server, laptop.key, method="notifications/initialized")).status_code == 202
    listed = await post(server, laptop.key, id=1, method="tools/list", params={"_meta": {"progressToken": 0}})
    names = [f"mcp__ryvna__{tool['name']}" for tool in listed.json()["result"]["tools"]]
    assert "mcp__ryvna__ryvna_connection_inbox_get" in names
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    await phone.call("connection_message_send", to="@laptop", body="Ping")
    page = await call(server, laptop.key, "ryvna_connection_inbox_get")
    assert [message["body"] for message in page["data"]["messages"]] == ["Ping"]


async def test_an_error_shows_in_the_text(server, laptop):
    answer = await call(server, laptop.key, "ryvna_connection_message_send", to="@nobody", body="Ping")
    assert (answer["ok"], answer["error"]["code"]) == (False, "NOT_FOUND")


async def test_an_unset_variable_is_sent_literally_and_refused(server):
    refused = await post(server, "${RYVNA_API_KEY}", id=0, method="initialize", params=HELLO)
    assert refused.status_code == 401
