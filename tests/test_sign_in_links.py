"""The links that make accounts, reset passwords and prove addresses."""

from urllib.parse import urlsplit

import pytest
import trio

from ryvna.core.identity import joining, links, mailed, suspension
from ryvna.core.identity.records import ACCOUNTS
from ryvna.service import urls
from ryvna.service.mail.letters import VERIFICATIONS_A_DAY

from .support.mail import smtp_server
from .support.server import running_server
from .support.sign_in import ANOTHER, PASSWORD, enrol, find_account, is_signed_in, sign_in


@pytest.fixture
async def mailing(tmp_path):
    """A server that sends mail and is open to registration, with an account."""
    with smtp_server() as box:
        settings = box.settings | {"open_registration": True, "rate_limit": 0}
        async with running_server(tmp_path / "mailing", **settings) as server:
            with urls.noting(server.settings, server.url):
                server.box = box
                await enrol(server)
                yield server


async def join(browser, link, handle="ben", **fields):
    form = {"handle": handle, "email": f"{handle}@example.org", "password": PASSWORD} | fields
    return await browser.post(link, data=form)


async def ask(server, path, email="ana@example.org", **options):
    return await server.visitor().post(path, data={"email": email}, **options)


async def mailed_link(server, path, email="ana@example.org"):
    await ask(server, path, email)
    return (await server.box.next_mail()).link


async def unread_mail(server):
    """Everything sent so far. Requests are served in turn, so one more mail marks the end."""
    await enrol(server, "last")
    await ask(server, "/forgot", "last@example.org")
    mails = []
    while (mail := await server.box.next_mail()).to != "last@example.org":
        mails.append(mail)
    return mails


async def change_email(browser, email):
    return await browser.post("/settings/sign-in/email", data={"email": email, "current_password": PASSWORD})


async def test_the_first_visitor_without_the_setup_link_gets_nothing(server):
    link, visitor = await server.service.write(joining.setup_link), server.visitor()
    page = await visitor.get("/", follow_redirects=True)
    assert ("ryvna setup-link" in page.text, link in page.text) == (True, False)
    before = server.contents()
    for path in ("/setup", "/setup/", link[:-1], "/join/x", "/register", link.replace("setup", "reset")):
        assert (await join(visitor, path)).status_code == 404
    assert server.contents() == before


@pytest.mark.parametrize("copies", [1, 6])
async def test_a_race_to_set_up_makes_one_administrator(server, copies):
    printed, statuses = [await server.service.write(joining.setup_link) for _ in range(copies)], {}

    async def race(number):
        browser = server.visitor()
        answer = await join(browser, printed[number % copies], f"racer{number}")
        statuses[f"racer{number}"] = answer.status_code, await is_signed_in(browser)

    async with trio.open_nursery() as nursery:
        for number in range(6):
            nursery.start_soon(race, number)
    with server.service.store.read() as tx:
        (winner,) = ACCOUNTS.scan(tx)
    assert (winner.admin, winner.email_verified, statuses.pop(winner.handle)) == (True, True, (303, True))
    assert set(statuses.values()) == {(404, False)}


async def test_an_invitation_warns_survives_mistakes_and_works_once(server, laptop):
    link, browser = await server.service.write(joining.invite), server.visitor()
    assert "read its disk" in (await browser.get(link)).text
    mistakes = [{"handle": "ana"}, {"handle": "b n"}, {"email": "ana@example.org"}, {"password": "short"}]
    assert [(await join(browser, link, **each)).status_code for each in mistakes] == [409, 400, 409, 400]
    assert (await join(browser, link, admin="true", display_name="Ben <b>")).status_code == 303
    ben = find_account(server, "ben")
    assert (ben.admin, ben.email_verified, ben.display_name) == (False, False, "Ben <b>")
    assert (await join(server.visitor(), link, "cara")).status_code == 404
    assert (await sign_in(server.visitor(), "ben@example.org")).status_code == 303


async def test_an_invitation_with_an_address_gives_that_address_verified(server):
    link = await server.service.write(
        lambda tx, now: joining.invite(tx, now, "given@example.org", admin=True)
    )
    await join(server.visitor(), link)
    ben = find_account(server, "ben")
    assert (ben.email, ben.email_verified, ben.admin) == ("given@example.org", True, True)


@pytest.mark.parametrize("purpose", links.LIFETIMES)
async def test_a_link_is_not_stored_and_expires_and_is_swept(server, purpose):
    before = server.contents()["links"]
    path = await server.service.write(lambda tx, now: links.issue(tx, now, purpose))
    secret = path.rpartition("/")[2]
    assert secret not in str(server.contents())
    server.jump(seconds=links.LIFETIMES[purpose].total_seconds() - 60)
    with server.service.store.read() as tx:
        assert links.find(tx, server.clock(), secret, purpose)
    server.jump(seconds=60)
    assert "expired" in (await server.visitor().get(path)).text
    server.jump(minutes=10)
    await server.until(lambda: server.contents()["links"] == before)


async def test_a_reset_link_survives_scanners_works_once_and_signs_others_out(mailing):
    other, browser = await mailing.browser(), mailing.visitor()
    link, spare = (
        await mailed_link(mailing, "/forgot", "ANA@example.org"),
        await mailed_link(mailing, "/forgot"),
    )
    for method in ("HEAD", "GET", "GET"):
        assert (await mailing.visitor().request(method, link)).status_code == 200
    assert (await browser.post(link, data={"password": "short"})).status_code == 400
    assert (await browser.post(link, data={"password": ANOTHER})).status_code == 303
    assert (await is_signed_in(browser), await is_signed_in(other)) == (True, False)
    for used in (link, spare):
        assert (await browser.post(used, data={"password": PASSWORD})).status_code == 404
    assert (await sign_in(other, password=ANOTHER)).status_code == 303


async def test_mailed_links_die_with_a_password_change(mailing):
    browser, reset = await mailing.browser(), await mailed_link(mailing, "/forgot")
    await change_email(browser, "intruder@example.org")
    verification = (await mailing.box.next_mail()).link
    await browser.post("/settings/sign-in/password", data={"current_password": PASSWORD, "password": ANOTHER})
    assert [(await browser.get(link)).status_code for link in (reset, verification)] == [404, 404]


@pytest.mark.parametrize(("path", "others"), [("/forgot", []), ("/register", ["nobody@example.org"])])
async def test_asking_for_a_link_tells_nothing_and_resets_only_verified_addresses(mailing, path, others):
    await enrol(mailing, "ben", verified=False)
    await enrol(mailing, "cara")
    await mailing.as_owner(suspension.suspend, account="cara")
    answers = [await ask(mailing, path, f"{name}@example.org") for name in ("ana", "ben", "cara", "nobody")]
    assert {(answer.status_code, answer.text) for answer in answers} == {(200, answers[0].text)}
    mails = await unread_mail(mailing)
    assert [mail.to for mail in mails] == ["ana@example.org", *others]
    assert urlsplit(mails[0].link).path.startswith("/reset/")


async def test_asking_for_a_link_is_answered_before_the_store_is_touched(mailing):
    with mailing.service.store.write(), trio.fail_after(30):
        assert (await ask(mailing, "/forgot")).status_code == 200
    assert (await mailing.box.next_mail()).to == "ana@example.org"


async def test_a_strangers_host_header_does_not_steer_a_mailed_link(mailing):
    assert (await ask(mailing, "/forgot", headers={"host": "203.0.113.9"})).status_code == 200
    assert (await mailing.box.next_mail()).link.startswith(f"{mailing.url}/reset/")


async def test_a_stranger_can_fill_neither_a_mailbox_nor_the_disk_nor_block_recovery(mailing, monkeypatch):
    monkeypatch.setattr(mailed, "REGISTRATIONS", 4)
    for number in range(8):
        for path, name in (("/register", "one"), ("/register", f"new{number}"), ("/forgot", "ana")):
            await ask(mailing, path, f"{name}@example.org")
    mails = await unread_mail(mailing)
    assert sorted(mail.to.partition("@")[0] for mail in mails) == ["ana", "ana", "new0", "new1", "one", "one"]
    assert len(mailing.contents()["links"]) == len(mails) + 1
    first = next(mail.link for mail in mails if mail.to == "ana@example.org")
    assert (await mailing.visitor().post(first, data={"password": ANOTHER})).status_code == 303


async def test_registration_makes_an_account_only_for_the_address_that_got_the_link(mailing):
    link = await mailed_link(mailing, "/register", "new@example.org")
    assert "read its disk" in (await mailing.visitor().get(link)).text
    assert (await join(mailing.visitor(), link, email="other@example.org")).status_code == 303
    ben = find_account(mailing, "ben")
    assert (ben.email, ben.email_verified, ben.admin) == ("new@example.org", True, False)


async def test_a_registration_link_is_dead_once_registration_is_closed(server):
    link = await server.service.write(
        lambda tx, now: links.issue(tx, now, "registration", email="a@example.org")
    )
    assert (await join(server.visitor(), link)).status_code == 404


async def test_an_invited_person_verifies_their_address(mailing):
    browser = mailing.visitor()
    await join(browser, await mailing.service.write(joining.invite))
    await mailing.box.next_mail()
    assert [(await browser.post("/settings/sign-in/verify")).status_code for _ in range(2)] == [303, 429]
    link = (await mailing.box.next_mail()).link
    assert (await browser.get(link)).status_code == 200
    assert not find_account(mailing, "ben").email_verified
    assert (
        await browser.post(link.replace("/verify/", "/reset/"), data={"password": ANOTHER})
    ).status_code == 404
    assert [(await browser.post(link)).status_code for _ in range(2)] == [200, 404]
    assert find_account(mailing, "ben").email_verified


async def test_an_address_changes_only_once_the_new_one_is_confirmed(mailing):
    browser, reset = await mailing.browser(), await mailed_link(mailing, "/forgot")
    await change_email(browser, "new@example.org")
    mail = await mailing.box.next_mail()
    assert (mail.to, find_account(mailing).email) == ("new@example.org", "ana@example.org")
    await browser.post(mail.link)
    assert (await browser.get(reset)).status_code == 404
    assert [(await sign_in(browser, f"{name}@example.org")).status_code for name in ("ana", "new")] == [
        401,
        303,
    ]


async def test_a_taken_address_is_told_only_to_whoever_reads_its_mail(mailing):
    await enrol(mailing, "ben")
    browser = await mailing.browser()
    assert (await change_email(browser, "ben@example.org")).status_code == 303
    assert (await browser.post((await mailing.box.next_mail()).link)).status_code == 409
    assert (await sign_in(mailing.visitor())).status_code == 303


async def test_an_account_cannot_fill_a_mailbox_by_voiding_its_links(tmp_path):
    with smtp_server() as box:
        async with running_server(tmp_path / "data", **box.settings) as server:
            browser, statuses = await server.browser(), []
            for _ in range(VERIFICATIONS_A_DAY + 1):
                statuses.append((await change_email(browser, "ben@example.org")).status_code)
                await server.as_owner(lambda owner: links.spend_all(owner.tx, owner.account.id))
            assert statuses == [303] * VERIFICATIONS_A_DAY + [429]


async def test_without_mail_recovery_points_to_the_operator(server):
    assert "reset-password" in (await server.visitor().get("/forgot")).text
    assert (await ask(server, "/forgot")).status_code == 404
