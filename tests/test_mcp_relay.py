"""Another server's results, in each revision that an assistant may speak."""

import pytest
from mcp_types import CallToolResult

from ryvna.core.identity.scopes import READ_ONLY
from ryvna.server.mcp.shortcut import Shortcut
from ryvna.service.gateway.upstream import Upstream

from .support.upstreams import gateway, plain
from .test_mcp import LEGACY, MODERN, request

RICH = {
    "content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}],
    "structuredContent": [1, None],
    "_meta": {"example.org/trace": "abc"},
}


@pytest.mark.parametrize("revision", [None, LEGACY[-1], MODERN])
async def test_the_shortcut_relays_exactly_as_the_sdk_does(tmp_path, revision, monkeypatch):
    shortcut, call, taken = Shortcut.answer, Upstream.call, []

    async def noting(*args):
        taken.append(await shortcut(*args))
        return taken[-1]

    async def never(*args):
        return None

    async def sometimes_rich(self, name, arguments):
        return await call(self, name, arguments) if arguments else CallToolResult.model_validate(RICH)

    async def answers(way):
        monkeypatch.setattr(Shortcut, "answer", way)
        responses = [
            await laptop.post(*request(revision, "tools/call", name=f"mcp__{name}", arguments=arguments))
            for name, arguments in [
                ("open__echo", {}),
                ("open__echo", {"text": "Grüße"}),
                ("open__none", {}),
                ("shut__echo", {}),
            ]
        ]
        return [(response.status_code, response.json()) for response in responses]

    monkeypatch.setattr(Upstream, "call", sometimes_rich)
    async with gateway(tmp_path, open=plain(), shut=plain(tier_override="t4")) as (_, laptop):
        quick = await answers(noting)
        assert all(taken)
        assert quick == await answers(never)
    structured = quick[0][1]["result"]["structuredContent"]
    assert structured == ([1, None] if revision == MODERN else {"result": [1, None]})


async def test_a_list_of_tools_is_never_repeated_to_a_connection_with_other_tools(tmp_path):
    async def names(assistant):
        response = await assistant.post(*request(MODERN, "tools/list"))
        return {tool["name"] for tool in response.json()["result"]["tools"]}

    async with gateway(tmp_path, open=plain()) as (server, granted):
        other, reader = await server.connect("Other"), await server.connect("Reader", scopes=READ_ONLY)
        for _ in range(2):
            assert await names(granted) > await names(other) > await names(reader)
