import random

import pytest
import trio

from ryvna.core.contacts import relations
from ryvna.core.errors import RyvnaError
from ryvna.core.identity.accounts import set_limits
from ryvna.core.identity.scopes import READ_ONLY
from ryvna.core.messages.deleting import delete_message


async def write(sender, to, body="hello"):
    return await sender.call("message_send", to=to, body=body)


async def bodies(reader):
    pages = await reader.pages("inbox_get")
    return [m["body"] for page in pages for each in page["conversations"] for m in each["messages"]]


async def handles(assistant):
    return [each["handle"] for page in await assistant.pages("contacts_list") for each in page["contacts"]]


async def mark_read(reader, sent):
    ids = {"conversation_id": sent["conversation_id"], "through_message_id": sent["message_id"]}
    return (await reader.call("conversation_mark_read", **ids))["unread"]


async def test_only_an_accepted_contact_can_be_written_to(server, laptop, stranger):
    unknown = await laptop.refused("NOT_FOUND", "message_send", to="nobody", body="hello")
    with pytest.raises(RyvnaError, match="No such request"):
        await server.as_owner(relations.accept, "ben")
    await server.as_owner(relations.request, "ben")
    with pytest.raises(RyvnaError, match="No such request"):
        await server.as_owner(relations.accept, "ben")
    for to in ("ben", "ana", "@ben", "b" * 600):
        assert await laptop.refused("NOT_FOUND", "message_send", to=to, body="hello") == unknown
    assert await handles(laptop) == []

    await server.as_owner(relations.accept, "ana", account="ben")
    await write(laptop, "BEN")
    assert (await handles(laptop), await handles(stranger), await bodies(stranger)) == (
        ["ben"],
        ["ana"],
        ["hello"],
    )


async def test_ending_a_contact_keeps_its_one_conversation(server, laptop, friend):
    first = await write(laptop, "cara", "before")
    await server.as_owner(relations.remove, "ana", account="cara")
    await laptop.refused("NOT_FOUND", "message_send", to="cara", body="hello")
    assert (await laptop.usage())["contacts"] == 0
    assert (
        len((await friend.call("conversation_get", conversation_id=first["conversation_id"]))["messages"])
        == 1
    )

    await server.introduce("ana", "cara")
    assert (await write(friend, "ana", "after"))["conversation_id"] == first["conversation_id"]
    history = (await laptop.call("conversation_get", conversation_id=first["conversation_id"]))["messages"]
    assert [(m["from"]["handle"], m["body"]) for m in history] == [("cara", "after"), ("ana", "before")]


async def test_a_block_holds_until_its_maker_lifts_it_and_does_not_show(server, laptop, friend):
    async def states():
        mine = await server.as_owner(relations.find, "cara")
        return mine.state, (await server.as_owner(relations.find, "ana", account="cara")).state

    await server.as_owner(relations.block, "ana", account="cara")
    for attempt, seen in ((relations.remove, "none"), (relations.request, "sent")):
        await server.as_owner(attempt, "cara")
        assert await states() == (seen, "blocked")
        await laptop.refused("NOT_FOUND", "message_send", to="cara", body="hello")
    await server.as_owner(relations.remove, "ana", account="cara")
    await server.introduce("ana", "cara")
    assert await states() == ("accepted", "accepted")


async def test_the_contact_limit_holds_on_both_sides(server, laptop, stranger):
    await server.as_owner(set_limits, {"contacts": 0})
    with pytest.raises(RyvnaError, match="limit of 0 for contacts"):
        await server.introduce("ana", "ben")
    assert (await stranger.usage())["contacts"] == 0


async def test_the_inbox_holds_incoming_messages_by_conversation(server, laptop, friend, stranger):
    await server.introduce("ana", "ben")
    for sender, body in ((friend, "c1"), (stranger, "b1"), (friend, "c2")):
        await write(sender, "ana", body)
    await write(laptop, "cara", "outgoing")
    page = await laptop.call("inbox_get")
    shown = [
        (each["contact"]["handle"], [m["body"] for m in each["messages"]]) for each in page["conversations"]
    ]
    assert shown == [("cara", ["c1", "c2"]), ("ben", ["b1"])]
    assert list(page) == ["has_more", "next_cursor", "conversations", "receipt"]
    assert (await laptop.call("connection_inbox_get"))["messages"] == []
    await laptop.refused("INVALID_RECEIPT", "connection_inbox_ack", receipt=page["receipt"])
    message_id = page["conversations"][0]["messages"][0]["message_id"]
    await laptop.refused("NOT_FOUND", "connection_thread_get", message_id=message_id)
    await laptop.refused("NOT_FOUND", "connection_message_send", reply_to_message_id=message_id, body="hello")


async def test_each_connection_acknowledges_for_itself_and_in_order(laptop, phone, friend):
    for body in "ab":
        await write(friend, "ana", body)
    first, second = await laptop.pages("inbox_get", limit=1)
    await laptop.refused("ACK_GAP", "inbox_ack", receipt=second["receipt"])
    assert await laptop.call("inbox_ack", receipt=first["receipt"]) == {"acknowledged": 1, "pending": 1}
    assert (await bodies(laptop), await bodies(phone)) == (["b"], ["a", "b"])
    assert (await laptop.call("contacts_list"))["contacts"][0]["unread"] == 2


async def test_tokens_for_the_shared_inbox_fit_only_the_connection_that_read(laptop, phone, friend):
    for body in "ab":
        await write(friend, "ana", body)
    page = await laptop.call("inbox_get", limit=1)
    await phone.refused("INVALID_RECEIPT", "inbox_ack", receipt=page["receipt"])
    await phone.refused("INVALID_CURSOR", "inbox_get", cursor=page["next_cursor"])


async def test_a_waiting_call_gets_a_contacts_message(server, laptop, friend):
    async def send():
        await server.until_waiting(laptop)
        await write(friend, "ana")

    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            assert (await laptop.call("inbox_get", wait_seconds=50))["conversations"]


async def test_new_and_read_only_connections_start_at_what_the_person_has_not_read(server, laptop, friend):
    reader = await server.connect("Reader", scopes=READ_ONLY)
    sent = [await write(friend, "ana", body) for body in "abc"]
    assert await mark_read(laptop, sent[1]) == 1
    assert await mark_read(laptop, sent[0]) == 1
    late = await server.connect("Late")
    assert (await bodies(laptop), await bodies(late), await bodies(reader)) == (["a", "b", "c"], ["c"], ["c"])
    assert await mark_read(laptop, sent[2]) == 0
    assert (await bodies(late), await bodies(reader)) == (["c"], [])


@pytest.mark.parametrize("seed", range(3))
async def test_unread_counts_follow_random_writing_marking_and_deleting(
    server, laptop, friend, stranger, seed
):
    chance, people = random.Random(seed), {"ben": stranger, "cara": friend}
    await server.introduce("ana", "ben")
    reader = await server.connect("Reader", scopes=READ_ONLY)
    sent, gone, read_through = [], set(), dict.fromkeys(people, -1)

    for _ in range(80):
        step, other = (
            chance.choice(["in", "in", "out", "mark", "delete"]) if sent else "in",
            chance.choice(list(people)),
        )
        if step in ("in", "out"):
            result = await (
                write(people[other], "ana", str(len(sent))) if step == "in" else write(laptop, other)
            )
            sent.append((other, step, result))
        else:
            at = chance.randrange(len(sent))
            other, direction, result = sent[at]
            if step == "mark":
                await mark_read(laptop, result)
                read_through[other] = max(read_through[other], at)
            else:
                await server.as_owner(
                    delete_message, result["message_id"], account=other if direction == "in" else "ana"
                )
                gone.add(at)

        incoming = [at for at, (_, direction, _) in enumerate(sent) if direction == "in" and at not in gone]
        unread = [at for at in incoming if at > read_through[sent[at][0]]]
        counts = {each["handle"]: each["unread"] for each in (await reader.call("contacts_list"))["contacts"]}
        assert counts == {handle: sum(sent[at][0] == handle for at in unread) for handle in people}
        due = [at for at in incoming if unread and at >= unread[0]]
        assert sorted(map(int, await bodies(reader))) == due
        assert (await reader.call("account_get"))["pending"]["contact"] == len(due)
        assert (await laptop.call("account_get"))["pending"]["contact"] == len(incoming)


def test_the_operator_introduces_people_and_sets_limits(installation):
    installation.account("ana")
    installation.account("ben")
    installation.run("account", "limits", "ana", "--set", "contacts=0", "--set", "storage_bytes=1_000")
    assert "limit of 0" in installation.fails("contact", "add", "ana", "ben")
    limits = installation.json("account", "limits", "ana", "--set", "contacts=1")
    assert (limits["contacts"], limits["storage_bytes"], limits["memories"]) == (1, 1000, 100_000)
    for _ in range(2):
        installation.run("contact", "add", "ana", "ben")
    assert "your own" in installation.fails("contact", "add", "ana", "ana")
    for bad in ("contacts", "contacts=many", "contacts=-1", "friends=1"):
        installation.fails("account", "limits", "ana", "--set", bad)
