from contextlib import aclosing, asynccontextmanager

import pytest
import trio

from ryvna.core import activity
from ryvna.server.dashboard import live

from .support.server import running_server


@asynccontextmanager
async def events_of(browser):
    async with browser.stream("GET", "/live") as response, aclosing(response.aiter_lines()) as lines:
        with trio.fail_after(20):

            async def next_event():
                async for line in lines:
                    if line.startswith("event: "):
                        return line.removeprefix("event: ")
                return None

            yield next_event


@pytest.fixture(autouse=True)
def _no_gathering(monkeypatch):
    monkeypatch.setattr(live, "GATHER_SECONDS", 0)


async def test_each_kind_of_change_is_announced_until_sign_out(server, laptop, phone, friend):
    browser = await server.browser()
    owner_id = await server.as_owner(lambda owner: owner.connection.id)
    await friend.call("account_get")

    async def acknowledge():
        await laptop.call("inbox_ack", receipt=(await laptop.call("inbox_get"))["receipt"])

    changes = [
        lambda: laptop.call("account_get"),
        lambda: laptop.call("memory_save", content="a"),
        lambda: friend.call("message_send", to="ana", body="a"),
        acknowledge,
        lambda: laptop.call("connection_listen"),
    ]
    async with events_of(browser) as next_event:
        assert await next_event() == "changed"
        for change in changes:
            await server.until(lambda: owner_id in server.service.wakeups._waiting)
            await change()
            assert await next_event() == "changed"
        await browser.post("/logout")
        assert [await next_event(), await next_event()] == ["signed-out", None]


async def test_a_change_while_an_event_is_being_sent_is_announced(server, laptop, monkeypatch):
    send_all, saves = trio.SocketStream.send_all, ["during the first event"]

    async def saving_first(stream, data):
        if b"event: changed" in data and saves:
            await laptop.call("memory_save", content=saves.pop())
        await send_all(stream, data)

    monkeypatch.setattr(trio.SocketStream, "send_all", saving_first)
    async with events_of(await server.browser()) as next_event:
        assert [await next_event(), await next_event()] == ["changed", "changed"]


async def test_a_stream_ends_with_its_client_and_tells_a_stranger_nothing(server):
    async with events_of(await server.browser()) as next_event:
        await next_event()
        topic = await server.as_owner(lambda owner: activity.topic(owner.account.id))
        await server.until(lambda: topic in server.service.wakeups._waiting)
    await server.until(lambda: topic not in server.service.wakeups._waiting)
    async with events_of(server.visitor()) as next_event:
        assert [await next_event(), await next_event()] == ["signed-out", None]


async def test_messages_and_saves_are_counted_by_day(server, laptop, phone):
    server.clock.stop()
    await laptop.call("memory_save", content="a")
    await laptop.call("file_save_text", name="a", text="a")
    server.jump(days=2)
    await laptop.call("connection_message_send", to="@phone", body="a")
    days = await server.as_owner(activity.recent_days, 3)
    assert [(day.messages, day.saves) for day in days] == [(0, 2), (0, 0), (1, 0)]


async def test_metrics_need_their_token(server, tmp_path):
    assert (await server.http.get("/metrics")).status_code == 404
    async with running_server(tmp_path / "other", metrics_token="sesame") as measured:
        laptop = await measured.connect("Laptop")
        await laptop.call("file_save_text", name="a", text="four")
        await laptop.refused("NOT_FOUND", "memory_get", memory_id="mem_0")
        for headers in ({}, laptop.headers):
            assert (await measured.http.get("/metrics", headers=headers)).status_code == 401
        text = (await measured.http.get("/metrics", headers={"authorization": "Bearer sesame"})).text
    assert 'ryvna_calls_total{code="NOT_FOUND",operation="memory_get"} 1.0' in text
    assert "ryvna_stored_bytes 4.0" in text
