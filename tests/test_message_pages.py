"""The dashboard's Messages and Contacts, as a browser without scripts uses them."""

import html
import re

import pytest

from ryvna.core import activity
from ryvna.core.contacts import relations
from ryvna.core.erasure import begin
from ryvna.core.identity import connections
from ryvna.core.messages import deleting
from ryvna.server.dashboard.messages import correspondence

from .test_export_and_erasure import erased

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
async def ana(server, laptop):
    return await server.browser()


def words(response):
    main = response.text.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def value(response, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', response.text)[1])


async def every_page(client, path):
    pages = [await client.get(path)]
    while more := re.search(r'rel="next" href="([^"]*)"', pages[-1].text):
        pages.append(await client.get(path + html.unescape(more[1])))
    assert {page.status_code for page in pages} == {200}
    return pages


async def tell(sender, body, **address):
    return (await sender.call("connection_message_send", body=body, **address))["message_id"]


async def act(client, action, handle):
    return await client.post("/contacts", data={"action": action, "person": handle})


async def test_conversations_are_newest_first_and_only_a_post_marks_one_read(server, ana, friend, stranger):
    await server.introduce("ana", "ben")
    await stranger.call("message_send", to="ana", body="first")
    for body in ("second", MARKUP):
        await friend.call("message_send", to="ana", body=body)
    before = server.contents()
    chat = await ana.get("/messages/with/cara")
    assert server.contents() == before and MARKUP not in chat.text and MARKUP in words(chat)
    assert re.search("People 3 .*@cara.* 2 unread .*@ben first 1 unread", words(await ana.get("/messages")))

    await friend.call("message_send", to="ana", body="not seen")
    await ana.post("/messages/with/cara/read", data={"through": value(chat, "through")})
    assert "not seen 1 unread" in words(await ana.get("/messages"))


async def test_a_reply_sent_twice_arrives_once_with_plain_line_ends(ana, friend):
    form = {"key": value(await ana.get("/messages/with/cara"), "key"), "body": "one\r\ntwo"}
    for _ in range(2):
        assert (await ana.post("/messages/with/cara", data=form)).status_code == 303
    (conversation,) = (await friend.call("inbox_get"))["conversations"]
    assert [each["body"] for each in conversation["messages"]] == ["one\ntwo"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [(" \r\n", "Write a message first"), ("x" * 16_001, "this has 16,001")],
    ids=["blank", "long"],
)
async def test_a_refused_message_is_kept_and_explained(ana, friend, body, reason):
    refused = await ana.post("/messages/with/cara", data={"body": body})
    assert refused.is_client_error and reason in words(refused) and f"{body}</textarea>" in refused.text


async def test_an_attachment_is_a_link_until_it_is_no_longer_shared(server, ana, friend):
    file = await friend.upload("plan.bin", b"\0")
    await friend.call("message_send", to="ana", body="here", attachment_version_ids=[file["version_id"]])
    link = f'href="/files/{file["file_id"]}"'
    assert link in (await ana.get("/messages/with/cara")).text
    await server.as_owner(relations.remove, "ana", account="cara")
    ended = await ana.get("/messages/with/cara")
    assert link not in ended.text and "plan.bin No longer shared" in words(ended)
    refused = await ana.post("/messages/with/cara", data={"body": "too late"})
    assert "not contacts now" in words(refused) and "too late</textarea>" in refused.text


async def test_a_conversation_outlives_the_other_account(server, ana, laptop, friend):
    await laptop.call("message_send", to="cara", body="my words")
    await friend.call("message_send", to="ana", body="her words")
    await server.as_owner(begin, account="cara")
    await erased(server)
    assert "Account deleted You: my words" in words(await ana.get("/messages"))
    chat = await ana.get("/messages/with/cara")
    assert "my words Sent by Laptop" in words(chat) and "her words" not in chat.text
    assert "No contacts yet" in words(await ana.get("/contacts"))
    await ana.post("/messages/clear", data={"kind": "both", "days": "0"})
    assert (await laptop.usage())["messages"] == 0


async def test_the_owner_acknowledges_what_was_shown_and_replies(ana, laptop):
    asked = await tell(laptop, "May I?", to="@owner")
    shown = await ana.get("/messages/owner")
    await tell(laptop, "And this?", to="@owner")
    await ana.post("/messages/owner/acknowledge", data={"through": value(shown, "through")})
    assert "To you 1 " in words(await ana.get("/messages/owner"))

    thread = await ana.get(f"/messages/thread/{asked}")
    form = {"key": value(thread, "key"), "reply_to": value(thread, "reply_to"), "body": "Yes"}
    for _ in range(2):
        await ana.post(f"/messages/thread/{asked}", data=form)
    (answer,) = (await laptop.call("connection_inbox_get"))["messages"]
    assert (answer["body"], answer["reply_to_message_id"]) == ("Yes", asked)
    assert re.search(
        "May I.*Acknowledged Replied.*Yes.*Waiting", words(await ana.get(f"/messages/thread/{asked}"))
    )


async def test_a_thread_shows_undeliverable_and_deleted_messages(ana, laptop, server):
    from_owner = await ana.post("/messages/owner", data={"to": laptop.id, "body": "Hello"})
    path = from_owner.headers["location"]
    await server.as_owner(connections.revoke, laptop.id)
    assert "Undeliverable" in words(await ana.get(path))
    refused = await ana.post("/messages/owner", data={"to": laptop.id, "body": "Again"})
    assert "can no longer receive" in words(refused) and "Again</textarea>" in refused.text

    deleted = await ana.post("/messages/delete", data={"id": path.rpartition("/")[2], "back": path})
    assert deleted.headers["location"] == path
    assert "was deleted" in words(await ana.get(path)) and "Hello" not in (await ana.get(path)).text


async def test_paging_shows_each_exchange_once_by_its_latest_message(ana, laptop, phone, monkeypatch):
    monkeypatch.setattr(correspondence, "ROWS", 3)
    pairs = [(laptop, "@phone"), (phone, "@owner"), (phone, "@laptop")] * 4
    sent = [await tell(sender, f"note-{n}", to=to) for n, (sender, to) in enumerate(pairs)]
    await tell(phone, "note-12", reply_to_message_id=sent[0])
    gone = await tell(laptop, "note-13", reply_to_message_id=sent[2])
    for each in (gone, sent[5], sent[9]):
        await ana.post("/messages/delete", data={"id": each})

    async def notes(path):
        return [int(n) for page in await every_page(ana, path) for n in re.findall(r"note-(\d+)", page.text)]

    assert await notes("/messages/exchanges") == [12, 11, 10, 8, 7, 6, 4, 3, 2, 1]
    assert await notes("/messages/owner") == [10, 7, 4, 1]


async def test_long_messages_end_a_page_early_and_none_is_lost(ana, friend):
    for n in range(9):
        await friend.call("message_send", to="ana", body=f"note-{n} ".ljust(16_000, "x"))
    pages = await every_page(ana, "/messages/with/cara")
    assert all(len(page.content) < 100_000 for page in pages)
    assert re.findall(r"note-(\d)", "".join(page.text for page in reversed(pages))) == list("012345678")


@pytest.mark.parametrize(("kind", "left"), [("direct", 9), ("contacts", 9), ("both", 2)])
async def test_clearing_takes_only_old_messages_of_that_kind_that_the_account_sent(
    server, laptop, phone, friend, monkeypatch, kind, left
):
    monkeypatch.setattr(deleting, "STEP_MESSAGES", 2)

    async def one_of_each():
        await tell(laptop, "direct", to="@phone")
        await laptop.call("message_send", to="cara", body="out")
        await friend.call("message_send", to="ana", body="in")

    for _ in range(7):
        await one_of_each()
    server.jump(days=8)
    await one_of_each()
    ana = await server.browser()
    done = await ana.post("/messages/clear", data={"kind": kind, "days": "7"}, follow_redirects=True)
    assert f"{16 - left} messages were deleted" in words(done)
    assert ((await laptop.usage())["messages"], (await friend.usage())["messages"]) == (left, 8)
    assert (await friend.call("contacts_list"))["contacts"][0]["unread"] == (8 if kind == "direct" else 1)
    entries = await server.as_owner(lambda owner: list(activity.ACTIVITY.scan(owner.tx, (owner.account.id,))))
    assert [each.action for each in entries].count("message.deleted_many") == 1


async def test_what_is_not_yours_is_as_missing_as_what_is_not_there(server, laptop, phone, friend, stranger):
    direct = await tell(laptop, "private", to="@owner")
    theirs = (await laptop.call("message_send", to="cara", body="private"))["message_id"]
    ben = await server.browser("ben")
    before = server.contents()
    for unknown in (direct, theirs, "msg_0", "x" * 2000):
        for response in (
            await ben.get(f"/messages/thread/{unknown}"),
            await ben.post(f"/messages/thread/{unknown}", data={"reply_to": unknown, "body": "hi"}),
            await ben.post("/messages/delete", data={"id": unknown}),
            await ben.post("/messages/owner/acknowledge", data={"through": unknown}),
        ):
            assert response.status_code == 404 and "private" not in response.text
    assert words(await ben.get("/messages/with/ana")) == words(await ben.get("/messages/with/nobody"))
    assert (await ben.post("/messages/clear", data={"kind": "both", "days": "-1"})).status_code == 400
    assert server.contents() == before


async def test_people_become_contacts_by_request_and_either_can_end_it(server, ana, stranger):
    ben = await server.browser("ben")
    refused = await ana.post("/contacts", data={"action": "request", "handle": "nobody"})
    assert "No such person" in words(refused) and 'value="nobody"' in refused.text
    for client, action, handle in ((ben, "decline", "ana"), (ana, "withdraw", "ben")):
        await ana.post("/contacts", data={"action": "request", "handle": " @Ben "})
        assert "Waiting for an answer" in words(await ana.get("/contacts"))
        await act(client, action, handle)
        assert "No contacts yet" in words(await ana.get("/contacts"))

    await act(ana, "request", "ben")
    await act(ben, "accept", "ana")
    before = server.contents()
    await act(ben, "accept", "ana")
    assert (await act(ana, "withdraw", "ben")).status_code == 409 and server.contents() == before
    await act(ben, "remove", "ana")
    assert (await stranger.call("contacts_list"))["contacts"] == []


async def test_being_blocked_looks_like_being_removed_and_then_unanswered(server, ana, stranger):
    ben = await server.browser("ben")
    seen = []
    for action in ("remove", "block"):
        await server.introduce("ana", "ben")
        await act(ana, action, "ben")
        views = [await ben.get("/contacts"), await ben.post("/messages/with/ana", data={"body": "hi"})]
        views += [await act(ben, "request", "ana"), await ben.get("/contacts"), await ben.get("/messages")]
        seen.append([(view.status_code, words(view)) for view in views])
    assert seen[0] == seen[1]
    assert re.search("Blocked b @ben Unblock", words(await ana.get("/contacts")))
    await act(ana, "unblock", "ben")
    assert "No contacts yet" in words(await ana.get("/contacts"))
