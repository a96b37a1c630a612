"""Wake notices, to real listeners on loopback and on a jumping clock."""

import queue
import threading
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import pytest
import trio
from msgspec.structs import replace
from standardwebhooks import Webhook

from ryvna.core.errors import RyvnaError
from ryvna.core.identity import connections, suspension
from ryvna.core.identity.records import ACCOUNTS
from ryvna.core.messages.deleting import delete_message
from ryvna.core.wake import targets
from ryvna.core.wake.records import NOTICES
from ryvna.service.outbound import Outbound
from ryvna.service.wake import wake_targets

from .support.client import answer, relay
from .support.server import running_server
from .test_damage import flip

pytest_plugins = ["tests.support.mail"]


@pytest.fixture
def hook():
    """A listener that gives the answers in `answers`, and after them accepts."""
    arrived, release = queue.SimpleQueue(), threading.Event()

    def handle(request, _):
        arrived.put(request)
        if request.path == "/slow":
            release.wait()
        return listener.answers.pop(0) if listener.answers else answer(204)

    async def next_request():
        return await trio.to_thread.run_sync(lambda: arrived.get(timeout=30))

    with relay(None, handle) as http:
        listener = SimpleNamespace(url=http.url, requests=http.requests, answers=[], next=next_request)
        yield listener
        release.set()


def notices_of(server):
    with server.service.store.read() as tx:
        return list(NOTICES.scan(tx))


async def settled(server, state, attempts=1):
    """The newest notice, once an attempt has left it in that state."""

    def reached():
        notice = notices_of(server)[-1]
        return (notice.state, notice.attempts) == (state, attempts) and (state != "pending" or notice.detail)

    await server.until(reached)
    return notices_of(server)[-1]


async def hooked(server, assistant, url, way="webhook"):
    return await server.as_owner(targets.choose, assistant.id, way, url, True)


async def send(sender, to="@phone"):
    return await sender.call("connection_message_send", to=to, body="private words")


def verify_address(owner, verified=True):
    ACCOUNTS.put(owner.tx, (owner.account.id,), replace(owner.account, email_verified=verified))


async def test_a_webhook_is_signed_and_holds_only_ids(server, laptop, phone, hook):
    secret = (await hooked(server, phone, hook.url)).secret
    await hooked(server, laptop, hook.url)
    sent = await send(laptop)
    assert "wake notice" in sent["note"]
    request = await hook.next()
    event = Webhook(secret).verify(request.body, request.headers)
    notice = await settled(server, "accepted")
    assert (event["type"], event["data"]) == (
        "ryvna.wake",
        {"notice_id": notice.id, "connection_id": phone.id},
    )
    assert not any(word in repr(request) for word in ("private", "Laptop", "phone", "ana", secret))

    await phone.call("connection_message_send", reply_to_message_id=sent["message_id"], body="a response")
    assert laptop.id.encode() in (await hook.next()).body


async def test_a_refused_send_and_a_replay_queue_nothing(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    for _ in range(2):
        await laptop.call("connection_message_send", to="@phone", body="a", idempotency_key="once")
    await laptop.refused(
        "IDEMPOTENCY_CONFLICT", "connection_message_send", to="@phone", body="b", idempotency_key="once"
    )
    assert len(notices_of(server)) == 1


async def test_a_contacts_message_rings_the_owner_until_it_is_read(server, laptop, friend, hook):
    owner = await server.as_owner(lambda owner: owner.connection)
    await hooked(server, owner, f"{hook.url}/my-topic", "ntfy")
    hook.answers.append(answer(503))
    sent = await friend.call("message_send", to="ana", body="private words")
    request = await hook.next()
    assert (request.path, request.headers["title"]) == ("/my-topic", f"[Ryvna wake] {owner.id}")
    assert not any(word in repr(request) for word in ("private", "cara"))
    await settled(server, "pending")
    await laptop.call("inbox_ack", receipt=(await laptop.call("inbox_get"))["receipt"])
    assert notices_of(server)[0].state == "pending"
    await laptop.call(
        "conversation_mark_read",
        conversation_id=sent["conversation_id"],
        through_message_id=sent["message_id"],
    )
    assert notices_of(server)[0].state == "cancelled"


@pytest.mark.parametrize("provider", ["smtp", "resend"])
async def test_a_failed_mail_goes_after_a_restart_under_the_same_key(tmp_path, smtp, resend, provider):
    box = {"smtp": smtp, "resend": resend}[provider]
    smtp.refusals.append("451 Try later")
    resend.refuse(429, "rate_limit_exceeded", retry_after="1")
    async with running_server(tmp_path, **box.settings) as server:
        laptop, phone = await server.connect("Laptop"), await server.connect("Phone", alias="phone")
        with pytest.raises(RyvnaError, match="verified"):
            await server.as_owner(targets.choose, phone.id, "email")
        await server.as_owner(verify_address)
        await server.as_owner(targets.choose, phone.id, "email")
        await send(laptop)
        notice = await settled(server, "pending")
        await server.restart()
        server.jump(seconds=15)
        mail = await box.next_mail()
        await settled(server, "accepted", 2)
    assert (mail.to, mail.subject) == ("ana@example.org", f"[Ryvna wake] {phone.id}")
    assert notice.id in mail.text and "private" not in mail.text
    assert provider == "smtp" or mail.headers["idempotency-key"] == notice.id


async def test_a_burst_of_mail_keeps_within_resends_rate(tmp_path, resend):
    async with running_server(tmp_path, **resend.settings) as server:
        laptop, phone = await server.connect("Laptop"), await server.connect("Phone", alias="phone")
        await server.as_owner(verify_address)
        await server.as_owner(targets.choose, phone.id, "email")
        for _ in range(5):
            await send(laptop)
        await server.until(
            lambda: all(each.state == "accepted" or each.detail for each in notices_of(server))
        )
        assert [(each.state, each.attempts) for each in notices_of(server)] == [("accepted", 1)] * 5


async def test_only_an_administrator_sets_a_private_url_and_only_for_their_own(server, phone, stranger, hook):
    form = {"do": "save", "way": "webhook", "url": f"{hook.url}/kept"}
    ana, page = await server.browser(), f"/connections/{phone.id}/wake"
    refused = await ana.post(page, data=form)
    assert refused.status_code == 400 and "HTTPS" in refused.text and "/kept" in refused.text
    await server.as_owner(
        lambda owner: ACCOUNTS.put(owner.tx, (owner.account.id,), replace(owner.account, admin=True))
    )
    assert "whsec_" in (await ana.post(page, data=form)).text
    later = (await ana.get(page)).text
    assert "Notices are on" in later and "whsec_" not in later and "/kept" not in later
    assert (await ana.post(f"/connections/{stranger.id}/wake", data=form)).status_code == 404
    assert (await ana.get(f"/connections/{stranger.id}/wake")).status_code == 404


async def test_five_attempts_back_off_with_one_id_and_one_body(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    hook.answers += [answer(500), None, answer(302, location="/elsewhere"), answer(404), answer(500)]
    await send(laptop)
    waits = []
    for attempts in range(1, 5):
        await hook.next()
        notice = await settled(server, "pending", attempts)
        waits.append(notice.due_at - server.clock())
        assert len(hook.requests) == attempts
        server.jump(seconds=waits[-1].total_seconds())
    await settled(server, "failed", 5)
    assert (
        waits == sorted(waits)
        and waits[0].total_seconds() <= 15
        and sum(w.total_seconds() for w in waits) < 23 * 3600
    )
    assert len({(each.path, each.headers["webhook-id"], each.body) for each in hook.requests}) == 1


async def test_a_notice_expires_after_23_hours_and_is_forgotten_after_30_days(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    hook.answers.append(answer(429, retry_after="999999"))
    await send(laptop)
    await settled(server, "pending")
    server.jump(hours=23)
    await settled(server, "expired")
    assert len(hook.requests) == 1
    server.jump(days=30)
    await server.until(lambda: not notices_of(server))


async def test_past_the_budget_notices_merge_and_wait(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    for _ in range(30):
        await send(laptop)
    await server.until(lambda: [each.state for each in notices_of(server)] == ["accepted"] * 20 + ["pending"])
    await phone.call(
        "connection_inbox_ack", receipt=(await phone.call("connection_inbox_get", limit=25))["receipt"]
    )
    server.jump(minutes=59)
    await hooked(server, await server.connect("Other"), hook.url)
    assert (len(hook.requests), notices_of(server)[20].messages, notices_of(server)[20].attempts) == (
        20,
        10,
        0,
    )
    server.jump(minutes=1)
    await settled(server, "accepted")
    assert len(hook.requests) == 21


async def acknowledge(server, phone, sent):
    await phone.call("connection_inbox_ack", receipt=(await phone.call("connection_inbox_get"))["receipt"])


@pytest.mark.parametrize(
    "end",
    [
        acknowledge,
        lambda server, phone, sent: server.as_owner(delete_message, sent["message_id"]),
        lambda server, phone, sent: server.as_owner(connections.archive, phone.id),
        lambda server, phone, sent: server.as_owner(suspension.suspend),
        lambda server, phone, sent: server.as_owner(targets.clear, phone.id),
        lambda server, phone, sent: server.as_owner(
            targets.choose, phone.id, "ntfy", "https://ntfy.invalid/a"
        ),
    ],
    ids=["acknowledged", "deleted", "archived", "suspended", "turned off", "changed"],
)
async def test_a_pending_notice_is_cancelled(server, laptop, phone, hook, end):
    await hooked(server, phone, hook.url)
    hook.answers.append(answer(500))
    sent = await send(laptop)
    await settled(server, "pending")
    await end(server, phone, sent)
    assert notices_of(server)[0].state == "cancelled"
    assert server.contents()["notices_due"] == []


async def test_a_target_that_says_it_is_gone_is_turned_off(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    hook.answers.append(answer(410))
    await server.as_owner(targets.send_test, phone.id)
    assert b"ryvna.test" in (await hook.next()).body
    await settled(server, "failed")
    assert "read only when" in (await send(laptop))["note"]


async def test_a_target_that_hangs_holds_up_neither_sends_nor_other_targets(server, laptop, phone, hook):
    await hooked(server, phone, f"{hook.url}/slow")
    await hooked(server, laptop, f"{hook.url}/quick")
    for _ in range(20):
        await send(laptop)
    await send(phone, "@laptop")
    await server.until(lambda: "accepted" in [each.state for each in notices_of(server)])
    assert {each.detail for each in notices_of(server)} == {""}


async def test_a_persons_url_cannot_reach_a_private_address(server, laptop, phone):
    async def resolve(name):
        return ["10.0.0.7"]

    reached = []
    server.service.outbound = Outbound(server.settings, resolve, httpx2.MockTransport(reached.append))

    def choose(owner, way, url):
        wake_targets.choose(server.settings, owner, phone.id, way, url)

    for way, url in (
        ("webhook", "http://hook.invalid"),
        ("webhook", "https://a:b@hook.invalid"),
        ("webhook", "https://hook.invalid/é\n"),
        ("ntfy", "https://hook.invalid/"),
        ("email", ""),
    ):
        with pytest.raises(RyvnaError):
            await server.as_owner(choose, way, url)
    await server.as_owner(choose, "webhook", "https://hook.invalid/secret-path")
    await send(laptop)
    notice = await settled(server, "failed")
    assert reached == [] and "not public" in notice.detail and "secret-path" not in notice.detail


async def test_the_operator_sets_a_target_while_the_server_runs(server, laptop, phone, hook, installation):
    def wake(*args):
        return installation.json("connection", "wake", phone.id, *args)

    secret = (await trio.to_thread.run_sync(wake, "--webhook", hook.url))["secret"]
    await send(laptop)
    request = await hook.next()
    assert Webhook(secret).verify(request.body, request.headers)["data"]["connection_id"] == phone.id
    assert (await trio.to_thread.run_sync(wake, "--off"))["way"] is None
    assert "Give one of" in await trio.to_thread.run_sync(installation.fails, "connection", "wake", phone.id)


def test_commands_know_that_the_running_server_sends_mail_without_its_variables(installation):
    installation.account()
    wake = ("connection", "wake", installation.key("Phone")["connection_id"], "--email")
    assert "sends no mail" in installation.fails(*wake)
    installation.serve(env={"RYVNA_EMAIL_FROM": "ryvna@example.org", "RYVNA_SMTP_URL": "smtp://127.0.0.1"})
    assert installation.json(*wake)["way"] == "email"
    assert "mail: The running server sends it" in installation.run("doctor", check=False).stdout


def test_a_piped_url_may_come_from_a_windows_file(installation):
    installation.account()
    wake = ("connection", "wake", installation.key("Phone")["connection_id"], "--ntfy", "-")
    assert installation.json(*wake, input="\ufeffhttps://ntfy.invalid/topic\r\n")["way"] == "ntfy"


async def test_three_variables_bind_a_connection_to_its_owners_address(installation, smtp):
    account, phone, laptop = installation.account(), installation.key("Phone"), installation.key("Laptop")
    variables = {f"RYVNA_{name.upper()}": value for name, value in smtp.settings.items()} | {
        "RYVNA_WAKE_USER_ID": account["account_id"],
        "RYVNA_WAKE_CONNECTION_ID": phone["connection_id"],
        "RYVNA_WAKE_EMAIL": "Ana@example.org",
    }
    for name, wrong in (
        ("USER_ID", "acc_0"),
        ("CONNECTION_ID", "con_0"),
        ("EMAIL", "ben@example.org"),
        ("EMAIL", ""),
    ):
        assert f"RYVNA_WAKE_{name}" in installation.fails(
            "serve", "--port", "0", env=variables | {f"RYVNA_WAKE_{name}": wrong}
        )
    server = installation.serve(env=variables)
    installation.run(
        "send", "Phone", "hello", env={"RYVNA_URL": server.url, "RYVNA_API_KEY": laptop["api_key"]}
    )
    assert (await smtp.next_mail()).subject == f"[Ryvna wake] {phone['connection_id']}"


async def test_a_notice_that_never_went_out_costs_no_budget(server, laptop, phone, hook):
    await hooked(server, phone, hook.url)
    for _ in range(20):
        await send(laptop)
    await server.until(lambda: [each.state for each in notices_of(server)] == ["accepted"] * 20)
    for _ in range(45):
        await acknowledge(server, phone, await send(laptop))
    await send(laptop)
    first, *_, last = notices_of(server)
    assert last.due_at - first.created_at == timedelta(hours=1)


async def test_a_damaged_target_holds_up_no_other(server, laptop, phone, hook, caplog):
    await hooked(server, laptop, f"{hook.url}/rotten")
    await hooked(server, phone, hook.url)
    hook.answers += [answer(500), answer(500)]
    for sender, to in ((phone, "@laptop"), (laptop, "@phone")):
        await send(sender, to)
        await settled(server, "pending")
    await flip(server, "wake_targets", b"rotten")
    server.jump(seconds=15)
    await settled(server, "accepted", 2)
    assert "damaged" in caplog.text
