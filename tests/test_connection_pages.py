"""What the owner does with connections in the dashboard."""

import html
import re

import pytest

from ryvna.core.identity import connections
from ryvna.core.identity.scopes import READ_ONLY

from .support.assistant import Assistant

KEY = re.compile(r"ryvna_key_[0-9a-f]+")
SECRET = re.compile(r"RYVNA_PAIR_[0-9a-f]+")
NEW = {"idempotency_key": "one", "label": "Desk", "access": "full", "days": "90", "means": "key"}


@pytest.fixture
async def owner(server):
    return await server.browser(follow_redirects=True)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def hidden(response, name):
    return re.search(rf'name="{name}" value="([^"]*)"', response.text)[1]


async def redeem(server, secret):
    return await server.http.post("/api/v1/pairings/redeem", json={"pairing_secret": secret})


async def test_a_card_shows_access_last_use_mail_and_who_is_listening(server, owner, laptop):
    assert "Laptop @laptop Not listening Access Full access Last used Never Mail None waiting" in words(
        await owner.get("/connections")
    )
    await server.connect("Reader", scopes=READ_ONLY)
    await (await server.connect("Phone")).call("connection_message_send", to="@laptop", body="Hello")
    await laptop.call("connection_listen")

    shown = words(await owner.get("/connections"))
    assert re.search(r"@laptop Listening Access Full access Last used \d{4}-.* UTC Mail 1 waiting", shown)
    assert "Reader No alias Not listening Access Read only" in shown
    await server.restart()
    assert re.search(r"@laptop Not listening .* Last used \d{4}-", words(await owner.get("/connections")))


async def test_name_alias_and_policy_reach_the_assistant(owner, laptop):
    await owner.post(f"/connections/{laptop.id}/name", data={"label": "Work", "alias": "@Work"})
    await owner.post(
        f"/connections/{laptop.id}/policy", data={"policy": "answer", "topics": "builds\r\ntests"}
    )

    me = (await laptop.call("account_get"))["connection"]
    assert (me["label"], me["alias"]) == ("Work", "work")
    assert me["response_policy"] == {"mode": "answer_read_only", "instructions": "builds\ntests"}
    await owner.post(f"/connections/{laptop.id}/policy", data={"policy": "ask", "topics": "builds"})
    assert (await laptop.call("account_get"))["connection"]["response_policy"]["mode"] == "ask"


@pytest.mark.parametrize(
    ("action", "form", "said"),
    [
        ("name", {"label": "Typed", "alias": "phone"}, "@phone belongs to"),
        ("name", {"label": "owner"}, "cannot be owner"),
        ("policy", {"policy": "answer", "topics": " "}, "what the assistant may answer"),
        ("extend", {"extension": "-1"}, "Choose how long"),
        ("extend", {"extension": "30"}, "already lasts longer"),
        ("renew", {"idempotency_key": "one", "days": "soon"}, "Choose how long"),
        ("skip", {"direct": "all"}, "incomplete"),
    ],
)
async def test_a_refused_form_says_why_and_changes_nothing(server, owner, laptop, phone, action, form, said):
    before = server.contents()
    refused = await owner.post(f"/connections/{laptop.id}/{action}", data=form)

    assert refused.is_client_error
    assert said in words(refused)
    assert f'value="{form.get("label", "Laptop")}"' in refused.text
    assert server.contents() == before


async def test_a_key_is_flagged_fourteen_days_ahead_and_can_be_extended(server, owner):
    desk = await server.connect("Desk", days=15)
    assert "expires" not in words(await owner.get("/connections"))
    server.jump(days=1)
    assert "The key of Desk expires" in words(await owner.get("/connections"))

    await owner.post(f"/connections/{desk.id}/extend", data={"extension": "90"})
    assert await server.as_owner(connections.expiring_keys) == []
    server.jump(days=89)
    await desk.call("account_get")
    server.jump(days=1)
    refused = await (await server.browser()).post(f"/connections/{desk.id}/extend", data={"extension": "90"})
    assert "Only a key that still works" in words(refused)
    await desk.refused("INVALID_CREDENTIAL", "account_get")


async def test_a_key_is_made_once_and_shown_once_to_the_browser_that_made_it(server, owner):
    clicks = [await owner.post("/connections/new/codex", data=NEW, follow_redirects=False) for _ in range(2)]
    (location,) = {click.headers["location"] for click in clicks}
    assert not KEY.search(location)
    assert not KEY.search((await (await server.browser()).get(location)).text)

    shown = await owner.get(location)
    (key,) = KEY.findall(shown.text)
    assert "Waiting for its first call" in words(shown)
    assert (await Assistant(server, "", key).usage())["connections"] == 1
    again = await owner.get(location)
    assert "Desk has called Ryvna" in words(again)
    assert not KEY.search(again.text)


async def test_a_secret_that_nobody_came_for_is_forgotten(server, owner):
    made = await owner.post("/connections/new/codex", data=NEW, follow_redirects=False)
    server.jump(minutes=1)
    assert "is not kept" in words(await owner.get(made.headers["location"]))


async def test_a_new_key_keeps_the_mail_and_ends_the_old_one(server, owner, laptop, phone):
    await phone.call("connection_message_send", to="@laptop", body="Kept")
    form = {"idempotency_key": "one", "days": "0", "means": "key"}
    shown = await owner.post(f"/connections/{laptop.id}/renew", data=form)
    renewed = Assistant(server, "", KEY.search(shown.text)[0])
    await owner.post(f"/connections/{laptop.id}/renew", data=form)

    await laptop.refused("INVALID_CREDENTIAL", "account_get")
    assert [each["body"] for each in (await renewed.call("connection_inbox_get"))["messages"]] == ["Kept"]


async def test_pairing_again_ends_the_earlier_secret_and_keeps_the_connection(server, owner):
    first = await owner.post("/connections/new/command-line", data=NEW | {"means": "pairing"})
    made = first.url.params["made"]
    second = await owner.post(
        f"/connections/{made}/renew", data={"idempotency_key": "two", "means": "pairing"}
    )

    assert (await redeem(server, SECRET.search(first.text)[0])).status_code == 401
    assert made in (await redeem(server, SECRET.search(second.text)[0])).text


async def test_the_steps_turn_green_only_for_a_connection_made_since_they_were_opened(server, owner, laptop):
    steps = (await owner.get("/connections/new/claude-code")).url
    await laptop.call("account_get")
    newcomer = await server.connect("Newcomer")
    assert "Waiting for its first call" in words(await owner.get(steps))

    await newcomer.call("account_get")
    assert "Connected Newcomer has called Ryvna" in words(await owner.get(steps))


async def test_skipping_passes_only_the_mail_that_the_owner_saw(owner, laptop, phone, friend):
    await phone.call("connection_message_send", to="@laptop", body="Old")
    await friend.call("message_send", to="ana", body="Old too")
    seen = await owner.get(f"/connections/{laptop.id}")
    assert "1 waiting, and 1 from contacts" in words(seen)
    await phone.call("connection_message_send", to="@laptop", body="New")

    form = {name: hidden(seen, name) for name in ("direct", "contacts")}
    await owner.post(f"/connections/{laptop.id}/skip", data=form)
    assert [each["body"] for each in (await laptop.call("connection_inbox_get"))["messages"]] == ["New"]
    assert (await laptop.call("account_get"))["pending"] == {"direct": 1, "contact": 0}
    assert (await phone.call("account_get"))["pending"]["contact"] == 1


async def test_a_ping_is_sent_once_and_can_be_answered_without_being_acknowledged(owner, laptop):
    for _ in range(2):
        sent = await owner.post(f"/connections/{laptop.id}/ping", data={"idempotency_key": "one"})
    assert "Not yet marked as processed. Answered No reply yet" in words(sent)

    (ping,) = (await laptop.call("connection_inbox_get"))["messages"]
    await laptop.call("connection_message_send", reply_to_message_id=ping["message_id"], body="pong")
    assert "Not yet marked as processed. Answered The assistant replied" in words(await owner.get(sent.url))


async def test_recent_exchanges_hold_what_it_sent_and_received_and_nothing_else(owner, laptop, phone):
    await phone.call("connection_message_send", to="@laptop", body="Inward")
    await laptop.call("connection_message_send", to="@owner", body="Outward")
    await phone.call("connection_message_send", to="@owner", body="Elsewhere")

    shown = words(await owner.get(f"/connections/{laptop.id}"))
    assert re.search("Outward To you .* Inward From Phone", shown)
    assert "Elsewhere" not in shown


async def test_labels_that_differ_only_in_case_or_spacing_get_a_hint(server, owner, laptop):
    twin = await server.connect("lap top")
    assert "lap top and Laptop have the same name" in words(await owner.get("/connections"))
    await owner.post(f"/connections/{twin.id}/revoke")
    assert "same name" not in words(await owner.get("/connections"))


async def test_archiving_revokes_and_hides_and_unhiding_gives_nothing_back(owner, laptop):
    await owner.post(f"/connections/{laptop.id}/archive")
    assert "Laptop" not in words(await owner.get("/connections"))
    assert "Laptop" in words(await owner.get("/connections/archived"))

    await owner.post(f"/connections/{laptop.id}/unhide")
    assert "Laptop @laptop Revoked" in words(await owner.get("/connections"))
    await laptop.refused("CONNECTION_REVOKED", "account_get")


async def test_a_long_list_is_paged(server, owner):
    def make(me):
        for number in range(51):
            connections.revoke(me, connections.create(me, f"Old {number}", READ_ONLY, None).id)

    await server.as_owner(make)
    first = await owner.get("/connections")
    second = await owner.get("/connections" + re.search(r'rel="next" href="([^"]+)"', first.text)[1])
    assert [len(re.findall(r"Old \d+", each.text)) for each in (first, second)] == [50, 1]


async def test_what_is_someone_elses_looks_like_what_is_missing(server, owner, laptop, stranger):
    theirs = await stranger.call("connection_message_send", to="@owner", body="Private")
    before = server.contents(without=["last_used"])
    for path in ("/connections/{}", "/connections/new/codex?made={}"):
        answers = [await owner.get(path.format(each)) for each in (stranger.id, "con_0", "x" * 2000)]
        assert {(each.status_code, each.text) for each in answers} == {(404, answers[0].text)}
    for action in ("name", "policy", "extend", "renew", "skip", "ping", "revoke", "archive", "unhide"):
        assert (await owner.post(f"/connections/{stranger.id}/{action}", data=NEW)).status_code == 404
    assert "Queued" not in words(await owner.get(f"/connections/{laptop.id}?ping={theirs['message_id']}"))
    assert server.contents(without=["last_used"]) == before


@pytest.mark.parametrize("path", ["", "/archived", "/new", "/new/codex", "/new/codex?since=0", "/con_0"])
async def test_every_page_needs_a_sign_in(server, path):
    assert (await server.visitor().get(f"/connections{path}")).headers["location"].startswith("/login")
