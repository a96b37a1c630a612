"""The rules that every operation shares."""

import json
from itertools import product

import pytest
import trio

from ryvna.core import activity
from ryvna.core.calls.idempotency import MUTATIONS
from ryvna.core.catalog import OPERATIONS
from ryvna.core.identity.accounts import set_limits
from ryvna.server.schemas import arguments_schema

from .support.server import running_server

MESSAGE = {"to": "@phone", "body": "hello", "idempotency_key": "once"}


def count(server, table):
    with server.service.store.read() as tx:
        return sum(1 for _ in table.scan(tx))


async def test_a_retry_replays_the_first_result_also_after_a_restart(server, laptop, phone):
    first = await laptop.call("connection_message_send", **MESSAGE)
    assert first["replayed"] is False
    await server.restart()
    before = server.contents()
    assert await laptop.call("connection_message_send", **MESSAGE, kind=None) == first | {"replayed": True}
    assert server.contents() == before


async def test_racing_retries_make_one_change(laptop, phone):
    results = []

    async def send():
        results.append(await laptop.call("connection_message_send", **MESSAGE))

    async with trio.open_nursery() as nursery:
        for _ in range(16):
            nursery.start_soon(send)
    assert sorted(result["replayed"] for result in results) == [False] + [True] * 15
    (message,) = (await phone.call("connection_inbox_get"))["messages"]
    assert {result["message_id"] for result in results} == {message["message_id"]}


async def test_a_send_whose_answer_is_lost_is_replayed(server, laptop, phone):
    body = json.dumps(MESSAGE)
    async with await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
        await stream.send_all(
            f"POST /api/v1/direct/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {laptop.key}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        await phone.call("connection_inbox_get", wait_seconds=50)
    assert (await laptop.call("connection_message_send", **MESSAGE))["replayed"]
    assert len((await phone.call("connection_inbox_get"))["messages"]) == 1


async def test_a_key_belongs_to_one_call_of_one_connection(server, laptop, phone):
    await laptop.call("connection_message_send", **MESSAGE)
    await laptop.refused("IDEMPOTENCY_CONFLICT", "connection_message_send", **MESSAGE | {"body": "other"})
    await laptop.refused("IDEMPOTENCY_CONFLICT", "file_save_text", name="a", text="b", idempotency_key="once")
    third = await server.connect("Third")
    assert not (await third.call("connection_message_send", **MESSAGE))["replayed"]


async def test_a_refusal_is_not_recorded(server, laptop):
    await laptop.refused("NOT_FOUND", "connection_message_send", **MESSAGE)
    await server.connect("Phone", alias="phone")
    assert not (await laptop.call("connection_message_send", **MESSAGE))["replayed"]


async def test_idempotency_records_hold_no_content_and_last_thirty_days(server, laptop, phone):
    await laptop.call("connection_message_send", **MESSAGE)
    assert b"hello" not in repr(server.contents()["mutations"]).encode()
    server.jump(days=29)
    assert (await laptop.call("connection_message_send", **MESSAGE))["replayed"]
    server.jump(days=1)
    assert not (await laptop.call("connection_message_send", **MESSAGE))["replayed"]
    assert (await laptop.call("account_get"))["usage"]["mutations"] == 1
    server.jump(days=31)
    await server.until(lambda: count(server, MUTATIONS) == 0)
    assert (await laptop.call("account_get"))["usage"]["mutations"] == 0


async def test_activity_names_who_changed_what_for_ninety_days(server, laptop, phone):
    sent = await laptop.call("connection_message_send", **MESSAGE)
    await laptop.call("connection_message_send", **MESSAGE)
    entries = await server.as_owner(lambda owner: list(activity.ACTIVITY.scan(owner.tx)))
    mine = [(entry.action, entry.subject_id) for entry in entries if entry.connection_id == laptop.id]
    assert mine == [("message.sent", sent["message_id"])]
    server.jump(days=89)
    await laptop.call("file_save_text", name="a", text="b")
    server.jump(days=2)
    await server.until(lambda: count(server, activity.ACTIVITY) == 1)


async def test_a_full_account_can_still_read_acknowledge_and_delete(server, laptop, phone):
    await laptop.call("connection_message_send", **MESSAGE)
    file = await laptop.call("file_save_text", name="a", text="b")
    await server.as_owner(set_limits, {"storage_bytes": 1, "mutations": 1})
    before = server.contents()
    error = await laptop.refused("QUOTA_EXCEEDED", "connection_message_send", to="@phone", body="more")
    assert error["details"] == {"limit": "storage_bytes", "allowed": 1}
    assert server.contents() == before
    assert (await laptop.call("connection_message_send", **MESSAGE))["replayed"]
    await phone.call("connection_inbox_ack", receipt=(await phone.call("connection_inbox_get"))["receipt"])
    await laptop.call(
        "file_delete",
        file_id=file["file_id"],
        expected_current_version_id=file["version_id"],
        idempotency_key="gone",
    )


async def test_arguments_are_understood_as_models_send_them(laptop, phone):
    for body in "abc":
        await laptop.call("connection_message_send", to="@phone", body=body, reply_to_message_id="", kind="")
    page = await phone.call("connection_inbox_get", limit="2", peek="true", cursor="", wait_for_previous=True)
    assert (len(page["messages"]), page["receipt"]) == (2, None)
    assert len((await phone.call("connection_inbox_get", limit=2.0))["messages"]) == 2


@pytest.mark.parametrize(
    "name", [name for name, each in OPERATIONS.items() if "required" not in arguments_schema(each)]
)
async def test_null_and_no_arguments_mean_absent(laptop, name):
    nulls = dict.fromkeys(OPERATIONS[name].signature.names)
    for params in ({}, {"arguments": None}, {"arguments": nulls}):
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": f"ryvna_{name}", **params},
        }
        assert (await laptop.post(message)).json()["result"]["structuredContent"]["ok"]
        laptop.server.jump(minutes=2)


async def test_a_bad_argument_is_named(laptop):
    unknown = await laptop.refused("INVALID_ARGUMENT", "connection_thread_get", messageId="x")
    assert "'messageId'" in unknown["message"] and "message_id, limit, cursor" in unknown["message"]
    assert "`message_id`" in (await laptop.refused("INVALID_ARGUMENT", "connection_thread_get"))["message"]
    await laptop.refused("INVALID_ARGUMENT", "connection_message_send", body="a", kind="of length <=")
    for limit in (0, 101, "five", 1.5, [5], True):
        assert "`limit`" in (await laptop.refused("INVALID_ARGUMENT", "file_list", limit=limit))["message"]


async def test_no_value_of_any_argument_is_a_server_fault(server, laptop, phone):
    odd = [
        -1,
        2**70,
        1e300,
        True,
        [],
        [[]],
        {"a": 1},
        "",
        " ",
        "\0",
        "é" * 300,
        "x" * 600,
        "[" * 5000,
        "1" * 5000,
    ]
    plain = {"string": "x", "integer": 1, "array": []}
    for name, operation in OPERATIONS.items():
        schema = arguments_schema(operation)
        required = {each: plain[schema["properties"][each]["type"]] for each in schema.get("required", ())}
        for argument, value in product(set(schema["properties"]) - {"wait_seconds"}, odd):
            envelope = await laptop.attempt(name, **required | {argument: value})
            assert envelope["ok"] or envelope["error"]["code"] != "INTERNAL", (name, argument, value)
        server.jump(minutes=2)


async def test_calls_beyond_the_rate_limit_are_told_when_to_retry(tmp_path):
    async with running_server(tmp_path, rate_limit=3) as server:
        busy, calm = await server.connect("Busy"), await server.connect("Calm")
        for _ in range(3):
            await busy.call("account_get")
        wait = (await busy.refused("RATE_LIMITED", "account_get"))["retry_after_seconds"]
        response = await busy.rest("account_get")
        assert response.status_code == 429
        assert 0 < int(response.headers["retry-after"]) <= wait <= 20
        await calm.call("account_get")
        server.jump(seconds=wait)
        await busy.call("account_get")
        await busy.refused("RATE_LIMITED", "account_get")


async def test_a_damaged_record_is_reported_and_spoils_nothing_else(server, laptop):
    bad, good = [await laptop.call("file_save_text", name=name, text="some text") for name in "ab"]

    def flip_a_bit(owner):
        key, texts = bad["version_id"].encode() + b"\0", owner.tx.databases["file_texts"]
        owner.tx.raw.put(key, owner.tx.raw.get(key, db=texts).replace(b"some", b"sole"), db=texts)

    await server.as_owner(flip_a_bit)
    await laptop.refused("DATA_DAMAGED", "file_read_text", file_id=bad["file_id"])
    assert (await laptop.call("file_read_text", file_id=good["file_id"]))["text"] == "some text"
