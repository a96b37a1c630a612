"""Calls that wait for mail, and the receiver lease."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import trio

from ryvna.core.identity import connections


@asynccontextmanager
async def waiting(assistant, **arguments):
    """Holds an inbox call while the block runs. Afterwards `.envelope` is its answer."""
    outcome = SimpleNamespace()

    async def wait():
        outcome.envelope = await assistant.attempt("connection_inbox_get", wait_seconds=50, **arguments)

    # Well short of the wait itself, so that a missed wake-up fails.
    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait)
            await assistant.server.until_waiting(assistant)
            yield outcome


def bodies(outcome):
    return [message["body"] for message in outcome.envelope["data"]["messages"]]


async def test_a_wait_after_acknowledging_ends_with_the_next_message(server, laptop, phone):
    await laptop.call("connection_message_send", to="@phone", body="old")
    await phone.call("connection_inbox_ack", receipt=(await phone.call("connection_inbox_get"))["receipt"])
    async with waiting(phone) as outcome:
        server.jump(seconds=1)
        await phone.call("connection_message_send", to="@laptop", body="for someone else")
        await laptop.call("connection_message_send", to="@phone", body="new")
    assert bodies(outcome) == ["new"]


async def test_a_receiver_can_wait_past_what_it_has_shown(laptop, phone):
    shown = await laptop.call("connection_message_send", to="@phone", body="shown")
    async with waiting(phone, peek=True, after_message_id=shown["message_id"]) as outcome:
        await laptop.call("connection_message_send", to="@phone", body="new")
    assert bodies(outcome) == ["new"]


async def test_a_wait_ends_empty_when_its_time_is_up(server, laptop):
    async with waiting(laptop) as outcome:
        server.jump(seconds=50)
    assert bodies(outcome) == []


async def test_no_wake_up_is_missed_when_a_send_races_a_wait(laptop, phone):
    async def send(body):
        await laptop.call("connection_message_send", to="@phone", body=body)

    with trio.fail_after(40):
        for turn in range(50):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(send, str(turn))
                page = await phone.call("connection_inbox_get", wait_seconds=50)
            assert [message["body"] for message in page["messages"]] == [str(turn)]
            await phone.call("connection_inbox_ack", receipt=page["receipt"])


async def test_revoking_ends_a_waiting_call(server, laptop):
    async with waiting(laptop) as outcome:
        await server.as_owner(connections.revoke, laptop.id)
    assert outcome.envelope["error"]["code"] == "CONNECTION_REVOKED"


async def test_a_command_in_another_process_ends_a_waiting_call(server, laptop, installation):
    async with waiting(laptop) as outcome:
        await trio.to_thread.run_sync(installation.run, "connection", "revoke", laptop.id)
    assert outcome.envelope["error"]["code"] == "CONNECTION_REVOKED"


async def test_stopping_the_server_answers_a_waiting_call(server, laptop):
    async with waiting(laptop) as outcome:
        await server.restart()
    assert bodies(outcome) == []


async def test_only_sixteen_calls_wait_and_those_that_hang_up_make_room(server, laptop):
    async with trio.open_nursery() as nursery:
        for _ in range(16):
            nursery.start_soon(lambda: laptop.attempt("connection_inbox_get", wait_seconds=50))
        await server.until_waiting(laptop, 16)
        await laptop.refused("RATE_LIMITED", "connection_inbox_get", wait_seconds=50)
        await laptop.call("connection_inbox_get")
        nursery.cancel_scope.cancel()
    await server.until_waiting(laptop, 0)
    async with waiting(laptop) as outcome:
        server.jump(seconds=50)
    assert outcome.envelope["ok"]


async def receiver_of(assistant, viewer):
    return (await viewer.call("connections_list", name=assistant.id))["connections"][0]["receiver"]


async def test_a_lease_keeps_everyone_else_out_of_the_mailbox(laptop, phone):
    lease = {"receiver_lease_id": (await phone.call("connection_listen"))["receiver_lease_id"]}
    assert (await receiver_of(phone, laptop))["online"]
    sent = await laptop.call("connection_message_send", to="@phone", body="hello")
    assert (sent["receiver_online"], sent["note"]) == (True, None)
    busy = await phone.refused("RECEIVER_BUSY", "connection_listen")
    assert 0 < busy["retry_after_seconds"] <= 60

    receipt = (await phone.call("connection_inbox_get", **lease))["receipt"]
    for operation, arguments in {
        "connection_inbox_get": {},
        "connection_inbox_ack": {"receipt": receipt},
        "connection_message_send": {"to": "@laptop", "body": "hello"},
        "connection_listen": {"release": True},
    }.items():
        await phone.refused("RECEIVER_LEASE_REQUIRED", operation, **arguments)
        await phone.refused("RECEIVER_LEASE_EXPIRED", operation, **arguments, receiver_lease_id="lea_other")
        await phone.call(operation, **arguments, **lease)

    assert not (await receiver_of(phone, laptop))["online"]
    await phone.call("connection_inbox_get")


async def test_a_lease_lasts_a_minute_from_its_last_heartbeat(server, laptop, phone):
    lease = {"receiver_lease_id": (await phone.call("connection_listen"))["receiver_lease_id"]}
    for _ in range(3):
        server.jump(seconds=40)
        assert (await phone.call("connection_listen", **lease))["receiver_lease_id"] == lease[
            "receiver_lease_id"
        ]
    server.jump(seconds=30)
    async with waiting(phone, **lease) as outcome:
        server.jump(seconds=31)
    assert outcome.envelope["error"]["code"] == "RECEIVER_LEASE_EXPIRED"
    assert await receiver_of(phone, laptop) == {"online": False, "last_heartbeat_at": None}
    await server.until(lambda: server.service.runtime.leases.next_expiry() is None)
    await phone.refused("RECEIVER_LEASE_EXPIRED", "connection_listen", **lease)
    await phone.call("connection_listen")


async def test_taking_the_lease_ends_a_call_that_waits_without_it(laptop):
    async with waiting(laptop) as outcome:
        await laptop.call("connection_listen")
    assert outcome.envelope["error"]["code"] == "RECEIVER_LEASE_REQUIRED"


async def test_after_a_restart_a_receiver_retries_under_a_new_lease(server, laptop, phone):
    message = {"to": "@laptop", "body": "hello", "idempotency_key": "once"}
    old = (await phone.call("connection_listen"))["receiver_lease_id"]
    first = await phone.call("connection_message_send", **message, receiver_lease_id=old)
    await server.restart()
    await phone.refused("RECEIVER_LEASE_EXPIRED", "connection_message_send", **message, receiver_lease_id=old)
    new = (await phone.call("connection_listen"))["receiver_lease_id"]
    assert await phone.call("connection_message_send", **message, receiver_lease_id=new) == first | {
        "replayed": True
    }
