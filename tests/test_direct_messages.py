import json

import pytest

from ryvna.core.errors import RyvnaError
from ryvna.core.identity import connections
from ryvna.core.identity.scopes import READ_ONLY
from ryvna.core.messages.deleting import delete_message


async def send(sender, to, body="hello", **more):
    return await sender.call("connection_message_send", to=to, body=body, **more)


async def reply(sender, message, body="hello yourself", **more):
    return await sender.call(
        "connection_message_send", reply_to_message_id=message["message_id"], body=body, **more
    )


async def bodies(reader, **arguments):
    return [
        message["body"] for message in (await reader.call("connection_inbox_get", **arguments))["messages"]
    ]


async def test_a_connection_is_addressed_by_id_alias_or_label(server, laptop):
    desk = await server.connect("Study  Desk", alias="Desk")
    for address in (desk.id, "@desk", "@DESK", "Study Desk", " study   desk "):
        assert (await send(laptop, address))["to_connection_id"] == desk.id


async def test_an_address_with_one_wrong_letter_reaches_nobody(laptop, phone):
    for address in (phone.id[:-1] + "x", "@phine", "Phon", "@", "@" + "é" * 600, "con_" + "a" * 600):
        await laptop.refused("NOT_FOUND", "connection_message_send", to=address, body="hello")
    assert await bodies(phone) == []


async def test_a_shared_label_is_refused_with_the_candidates(server, laptop, phone):
    twin = await server.connect("phone")
    error = await laptop.refused("AMBIGUOUS_RECIPIENT", "connection_message_send", to="Phone", body="hello")
    assert {each["connection_id"] for each in error["details"]["candidates"]} == {phone.id, twin.id}

    await server.as_owner(connections.revoke, phone.id)
    assert (await send(laptop, "Phone"))["to_connection_id"] == twin.id


async def test_a_message_needs_exactly_one_other_addressee(laptop, phone):
    sent = await send(phone, "@laptop")
    for arguments in ({}, {"to": "@phone", "reply_to_message_id": sent["message_id"]}, {"to": "@laptop"}):
        await laptop.refused("INVALID_ARGUMENT", "connection_message_send", body="hello", **arguments)


async def test_who_cannot_read_and_acknowledge_is_unavailable(server, laptop, phone):
    await server.connect("Reader", scopes=READ_ONLY)
    await server.connect("Writer", scopes=["messages:write"])
    await server.connect("Brief", days=1)
    question = await send(phone, "@laptop")
    await server.as_owner(connections.revoke, phone.id)
    server.jump(days=2)

    for arguments in (
        *({"to": to} for to in ("Reader", "Writer", "Brief", "@phone")),
        {"reply_to_message_id": question["message_id"]},
    ):
        await laptop.refused("RECIPIENT_UNAVAILABLE", "connection_message_send", body="hello", **arguments)
    listed = (await laptop.call("connections_list"))["connections"]
    assert {each["label"]: each["can_receive"] for each in listed} == {
        "Owner": True,
        "Laptop": True,
        "Reader": False,
        "Writer": False,
    }
    assert not (await laptop.call("connection_inbox_get"))["messages"][0]["replied"]


async def test_the_directory_resolves_one_name(laptop, phone, stranger):
    (found,) = (await laptop.call("connections_list", name="phone"))["connections"]
    assert (found["connection_id"], found["alias"], found["is_self"]) == (phone.id, "phone", False)
    await laptop.refused("NOT_FOUND", "connections_list", name=stranger.id)


async def test_replies_go_back_to_the_sender_until_eight_deep(laptop, phone):
    message = first = await send(laptop, "@phone")
    assert (first["kind"], first["depth"]) == ("request", 0)
    speaker, listener = phone, laptop
    for depth in range(1, 9):
        message = await reply(speaker, message, kind="request" if depth == 1 else None)
        assert message["kind"] == ("request" if depth == 1 else "response")
        assert (message["depth"], message["to_connection_id"]) == (depth, listener.id)
        assert message["thread_id"] == first["thread_id"]
        speaker, listener = listener, speaker
    await speaker.refused(
        "REPLY_DEPTH_EXCEEDED",
        "connection_message_send",
        reply_to_message_id=message["message_id"],
        body="more",
    )
    pages = await laptop.pages("connection_thread_get", message_id=message["message_id"], limit=4)
    assert [len(page["messages"]) for page in pages] == [4, 4, 1]
    assert pages[0]["messages"][0]["message_id"] == first["message_id"]


async def test_an_exchange_is_private_to_its_two_parties(server, laptop, phone, stranger):
    third = await server.connect("Third")
    sent = await send(laptop, "@phone")
    missing = await third.refused("NOT_FOUND", "connection_thread_get", message_id="msg_0")
    for outsider in (third, stranger):
        assert (
            await outsider.refused("NOT_FOUND", "connection_thread_get", message_id=sent["message_id"])
            == missing
        )
        assert await bodies(outsider) == []
    for other in (laptop, third, stranger):
        await other.refused(
            "NOT_FOUND", "connection_message_send", reply_to_message_id=sent["message_id"], body="hi"
        )
    await stranger.refused("NOT_FOUND", "connection_message_send", to=phone.id, body="hi")


async def test_the_sender_sees_what_became_of_a_message(server, laptop, phone):
    async def fate(sent):
        message = (await laptop.call("connection_thread_get", message_id=sent["message_id"]))["messages"][0]
        return {name for name in ("acknowledged", "replied", "undeliverable") if message[name]}

    first, second = await send(laptop, "@phone"), await send(laptop, "@phone")
    assert "read only when" in first["note"]
    assert await fate(first) == set()
    page = await phone.call("connection_inbox_get", limit=1)
    await phone.call("connection_inbox_ack", receipt=page["receipt"])
    assert await fate(first) == {"acknowledged"}
    await reply(phone, first)
    await server.as_owner(connections.revoke, phone.id)
    assert await fate(first) == {"acknowledged", "replied"}
    assert await fate(second) == {"undeliverable"}


async def test_reading_consumes_nothing_and_writes_nothing(server, laptop, phone):
    await send(laptop, "@phone", "one")
    before = server.contents()
    assert await bodies(phone) == await bodies(phone) == ["one"]
    assert server.contents() == before


async def test_cursors_never_show_later_arrivals(laptop, phone):
    for body in "abc":
        await send(laptop, "@phone", body)
    first = await phone.call("connection_inbox_get", limit=2)
    await send(laptop, "@phone", "late")
    second = await phone.call("connection_inbox_get", cursor=first["next_cursor"])
    assert [message["body"] for message in second["messages"]] == ["c"]
    assert (second["has_more"], second["next_cursor"]) == (False, None)

    await phone.refused("ACK_GAP", "connection_inbox_ack", receipt=second["receipt"])
    assert await phone.call("connection_inbox_ack", receipt=first["receipt"]) == {
        "acknowledged": 2,
        "pending": 2,
    }
    assert await phone.call("connection_inbox_ack", receipt=second["receipt"]) == {
        "acknowledged": 1,
        "pending": 1,
    }
    assert await phone.call("connection_inbox_ack", receipt=first["receipt"]) == {
        "acknowledged": 0,
        "pending": 1,
    }
    assert await bodies(phone) == ["late"]


async def test_once_all_is_acknowledged_everything_agrees_on_zero(laptop, phone):
    await send(laptop, "@phone")
    assert (await phone.call("account_get"))["pending"] == {"direct": 1, "contact": 0}
    await phone.call("connection_inbox_ack", receipt=(await phone.call("connection_inbox_get"))["receipt"])
    page = await phone.call("connection_inbox_get", wait_seconds=1)
    assert (page["messages"], page["receipt"], page["has_more"]) == ([], None, False)
    assert (await phone.call("account_get"))["pending"] == {"direct": 0, "contact": 0}


async def test_a_peek_gives_no_tokens_and_can_skip_what_was_shown(laptop, phone):
    sent = [await send(laptop, "@phone", body) for body in "abc"]
    page = await phone.call("connection_inbox_get", peek=True, limit=1)
    assert (page["has_more"], page["next_cursor"], page["receipt"]) == (True, None, None)
    assert await bodies(phone, peek=True, after_message_id=sent[0]["message_id"]) == ["b", "c"]
    await phone.refused("INVALID_ARGUMENT", "connection_inbox_get", after_message_id=sent[0]["message_id"])
    await phone.refused("INVALID_CURSOR", "connection_inbox_get", peek=True, after_message_id="msg_0")
    await laptop.refused(
        "INVALID_CURSOR", "connection_inbox_get", peek=True, after_message_id=sent[0]["message_id"]
    )


async def test_every_page_carries_the_current_policy(server, laptop):
    assert (await laptop.call("connection_inbox_get"))["response_policy"]["mode"] == "ask"
    await server.as_owner(connections.set_response_policy, laptop.id, "The build's status")
    policy = (await laptop.call("connection_inbox_get"))["response_policy"]
    assert policy == {"mode": "answer_read_only", "instructions": "The build's status"}


async def test_a_page_is_bounded_in_bytes_with_its_receipt_last(laptop, phone):
    for size in (16_000, 5000, 5000, 5000):
        await send(laptop, "@phone", "x" * size)
    pages = await phone.pages("connection_inbox_get")
    assert [len(page["messages"]) for page in pages] == [1, 2, 1]
    assert list(pages[0]) == ["has_more", "next_cursor", "response_policy", "messages", "receipt"]
    assert max(len(pages[0]["receipt"]), len(pages[0]["next_cursor"])) < 100
    assert len((await phone.rest("connection_inbox_get")).json()["data"]["messages"]) == 4


async def test_a_body_is_limited_in_code_points_and_kept_exactly(laptop, phone):
    body = " \r\n\0<b>" + "🦉" * 15_993
    await send(laptop, "@phone", body)
    assert await bodies(phone) == [body]
    await laptop.refused("TOO_LARGE", "connection_message_send", to="@phone", body=body + "!")
    await laptop.refused("INVALID_ARGUMENT", "connection_message_send", to="@phone", body="")


async def test_tokens_fit_only_their_connection_and_purpose(server, laptop, phone, stranger):
    for body in "ab":
        await send(laptop, "@phone", body)
        await send(phone, "@laptop", body)
    page = await phone.call("connection_inbox_get", limit=1)
    cursor, receipt = page["next_cursor"], page["receipt"]
    before = server.contents()

    def forgeries(token):
        altered = [
            token[:at] + ("1" if token[at] != "1" else "2") + token[at + 1 :] for at in range(len(token))
        ]
        return [*altered, token[:-1], token + "0", "0" + token, "🦉", "...", "a" * 5000]

    for forged in (*forgeries(receipt), cursor):
        await phone.refused("INVALID_RECEIPT", "connection_inbox_ack", receipt=forged)
    for forged in (*forgeries(cursor), receipt):
        await phone.refused("INVALID_CURSOR", "connection_inbox_get", cursor=forged)
    for other in (laptop, stranger):
        await other.refused("INVALID_RECEIPT", "connection_inbox_ack", receipt=receipt)
        await other.refused("INVALID_CURSOR", "connection_inbox_get", cursor=cursor)
    await phone.refused("INVALID_CURSOR", "file_list", cursor=cursor)
    assert server.contents() == before


async def test_tokens_last_a_day_and_across_restarts(server, laptop, phone):
    for body in "ab":
        await send(laptop, "@phone", body)
    page = await phone.call("connection_inbox_get", limit=1)
    await server.restart()
    server.jump(hours=23)
    assert await bodies(phone, cursor=page["next_cursor"]) == ["b"]
    assert (await phone.call("connection_inbox_ack", receipt=page["receipt"]))["acknowledged"] == 1
    server.jump(hours=1)
    await phone.refused("INVALID_CURSOR", "connection_inbox_get", cursor=page["next_cursor"])
    await phone.refused("INVALID_RECEIPT", "connection_inbox_ack", receipt=page["receipt"])


async def test_an_assistant_can_write_to_the_owner(server, laptop):
    owner_id = await server.as_owner(lambda owner: owner.connection.id)
    assert (await send(laptop, "@owner"))["to_connection_id"] == owner_id
    assert (await send(laptop, "owner"))["to_connection_id"] == owner_id


async def test_a_deleted_message_leaves_only_a_marker_in_its_thread(server, laptop, phone, stranger):
    sent = [await send(laptop, "@phone", body) for body in ("a", "regretted", "c")]
    with pytest.raises(RyvnaError, match="No such message"):
        await server.as_owner(delete_message, sent[1]["message_id"], account="ben")
    for _ in range(2):
        await server.as_owner(delete_message, sent[1]["message_id"])

    page = await phone.call("connection_inbox_get")
    assert [message["body"] for message in page["messages"]] == ["a", "c"]
    profile = await phone.call("account_get")
    assert (
        profile["pending"]["direct"],
        profile["usage"]["messages"],
        profile["usage"]["message_bytes"],
    ) == (2, 2, 2)
    (marker,) = (await laptop.call("connection_thread_get", message_id=sent[1]["message_id"]))["messages"]
    assert (marker["body"], marker["deleted"]) == (None, True)
    assert await phone.call("connection_inbox_ack", receipt=page["receipt"]) == {
        "acknowledged": 2,
        "pending": 0,
    }
    assert b"regretted" not in repr(server.contents()).encode()


async def test_a_full_directory_stays_near_the_page_bound(server, laptop):
    for number in range(49):
        other = await server.connect(f"Assistant {number}")
        await server.as_owner(connections.set_response_policy, other.id, "x" * 1000)
    listed = (await laptop.call("connections_list"))["connections"]
    assert len(listed) == 51 and len(json.dumps(listed, separators=(",", ":"))) < 13_000
    (named,) = (await laptop.call("connections_list", name=other.id))["connections"]
    assert named["response_policy"]["instructions"] == "x" * 1000
