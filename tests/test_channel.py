from .support.channel import channel


async def test_smoke(laptop, phone, tmp_path):
    async with channel(laptop, tmp_path) as host:
        sent = await phone.call("connection_message_send", to="@laptop", body="ping")
        print(await host.event())
        print(await host.call("send", reply_to_message_id=sent["message_id"], body="pong"))
        print(await host.request("tools/list"))
        await host.process.stdin.aclose()
        assert await host.ended() == (0, "")
