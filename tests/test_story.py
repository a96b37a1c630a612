"""What Ryvna is for, done as a newcomer would: real commands, a real server, the SDK's own client."""

import pytest
import trio

from .support.assistant import sdk_client


async def call(client, operation, **arguments):
    result = await client.call_tool(f"ryvna_{operation}", arguments)
    assert not result.is_error, result
    return result.structured_content["data"]


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_two_assistants_share_a_memory_and_exchange_messages(installation, mode, revision):
    installation.serve()
    installation.account()
    one, two = installation.key("Laptop", "--alias", "laptop"), installation.key("Phone")

    async with (
        sdk_client(one["mcp_url"], one["api_key"], mode) as laptop,
        sdk_client(two["mcp_url"], two["api_key"], mode) as phone,
        trio.open_nursery() as nursery,
    ):
        assert laptop.protocol_version == revision
        assert "ryvna_memory_save" in [tool.name for tool in (await laptop.list_tools()).tools]

        saved = await call(laptop, "memory_save", content="The boiler is serviced every October.")
        (found,) = (await call(phone, "memory_search", query="boiler service"))["results"]
        assert found["memory_id"] == saved["memory_id"]

        @nursery.start_soon
        async def answer():
            page = await call(laptop, "connection_inbox_get", wait_seconds=50)
            (question,) = page["messages"]
            assert question["body"] == "Who services it?"
            await call(
                laptop,
                "connection_message_send",
                reply_to_message_id=question["message_id"],
                body="The plumber.",
            )
            await call(laptop, "connection_inbox_ack", receipt=page["receipt"])

        asked = await call(phone, "connection_message_send", to="@laptop", body="Who services it?")
        (reply,) = (await call(phone, "connection_inbox_get", wait_seconds=50))["messages"]
        assert (reply["body"], reply["kind"]) == ("The plumber.", "response")
        assert reply["reply_to_message_id"] == asked["message_id"]
