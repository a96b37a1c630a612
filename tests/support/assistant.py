"""One connection's view of a server, over real HTTP."""

import json
from contextlib import asynccontextmanager
from urllib.parse import quote

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from ryvna.core.catalog import OPERATIONS

MCP_HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


class Assistant:
    def __init__(self, server, connection_id, key):
        self.server = server
        self.id = connection_id
        self.key = key
        self.headers = {"authorization": f"Bearer {key}"}

    async def call(self, operation, /, **arguments):
        """Call a tool that must succeed, and return its data."""
        envelope = await self.attempt(operation, **arguments)
        assert envelope["ok"], envelope
        return envelope["data"]

    async def refused(self, code, operation, /, **arguments):
        """Call a tool that must fail with `code`, and return its error."""
        envelope = await self.attempt(operation, **arguments)
        assert not envelope["ok"], envelope
        assert envelope["error"]["code"] == code, envelope
        return envelope["error"]

    async def attempt(self, operation, /, **arguments):
        """The envelope of an MCP tool call."""
        params = {"name": f"ryvna_{operation}", "arguments": arguments}
        response = await self.post({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        if response.status_code != 200:
            assert response.status_code in (401, 403), response.text
            return response.json()
        result = response.json()["result"]
        envelope = result["structuredContent"]
        assert json.loads(result["content"][0]["text"]) == envelope
        assert result["isError"] != envelope["ok"]
        return envelope

    async def pages(self, operation, /, **arguments):
        """Every page of a paged tool."""
        pages = [await self.call(operation, **arguments)]
        while pages[-1]["has_more"]:
            pages.append(await self.call(operation, **arguments, cursor=pages[-1]["next_cursor"]))
        return pages

    async def put(self, begun, content):
        return await self.server.http.put(
            begun["upload_url"], content=content, headers=begun["upload_headers"]
        )

    async def upload(self, name, data, **arguments):
        begun = await self.call("file_upload_begin", name=name, size=len(data), **arguments)
        assert (await self.put(begun, data)).status_code == 200
        return await self.call("file_upload_complete", upload_id=begun["upload_id"])

    async def download_url(self, file):
        details = await self.call("file_get", file_id=file["file_id"], version_id=file["version_id"])
        return details["download"]["url"]

    async def get(self, url, **headers):
        return await self.server.http.get(url, headers=self.headers | headers)

    async def usage(self):
        return (await self.call("account_get"))["usage"]

    async def post(self, message, headers=None):
        """Any JSON value, or raw bytes, to the MCP endpoint."""
        content = message if isinstance(message, bytes) else json.dumps(message)
        headers = MCP_HEADERS | self.headers | (headers or {})
        return await self.server.http.post("/api/mcp", content=content, headers=headers)

    async def rest(self, operation, /, **arguments):
        """The HTTP response of an operation's REST route."""
        declared = OPERATIONS[operation]
        in_path = {
            name: quote(arguments.pop(name), safe="")
            for name in list(arguments)
            if f"{{{name}}}" in declared.path
        }
        rest = {"params": arguments} if declared.method in ("GET", "DELETE") else {"json": arguments}
        path = "/api/v1" + declared.path.format(**in_path)
        return await self.server.http.request(declared.method, path, headers=self.headers, **rest)


@asynccontextmanager
async def sdk_client(mcp_url, key, mode="auto"):
    """The SDK's own client. Its mode "legacy" shakes hands, and "auto" finds the newest revision."""
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {key}"}, timeout=60) as http,
        Client(streamable_http_client(mcp_url, http_client=http), mode=mode) as client,
    ):
        yield client
