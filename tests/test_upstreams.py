"""The gateway as a client: of good servers on every transport, and of bad ones."""

from .support.upstreams import calls, gateway, listed, plain, text, use


async def test_a_call_reaches_the_server_exactly_as_made(tmp_path):
    async with gateway(tmp_path, s=plain(tmp_path)) as (_, laptop):
        assert len(await listed(laptop)) == 12  # Three pages.
        assert text(await use(laptop, "mcp__s__echo", text="héllo", other=None)) == "héllo"
        assert calls(tmp_path) == [["echo", {"text": "héllo", "other": None}]]
