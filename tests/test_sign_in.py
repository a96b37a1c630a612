"""Signing in with a password, under a flood too, and changing it."""

import threading
from types import SimpleNamespace

import argon2
import pytest
import trio

from ryvna.core.identity import passwords, suspension
from ryvna.service.identity import hashing
from ryvna.service.identity.sign_in import ATTEMPTS

from .support.server import running_server
from .support.sign_in import ANOTHER, PASSWORD, enrol, find_account, is_signed_in, sign_in


@pytest.fixture
async def browser(server):
    await enrol(server)
    return server.visitor()


@pytest.fixture
def held(monkeypatch):
    """Checks of the password "guess" do not end until `release` is set."""
    held, matches = SimpleNamespace(release=threading.Event(), begun=0), hashing.matches

    def slowly(password_hash, written):
        if written != "guess":
            return matches(password_hash, written)
        held.begun += 1
        return not held.release.wait(30)

    monkeypatch.setattr(hashing, "matches", slowly)
    yield held
    held.release.set()


async def change_password(browser, current=PASSWORD, new=ANOTHER):
    return await browser.post(
        "/settings/sign-in/password", data={"current_password": current, "password": new}
    )


async def test_signing_in_leads_back_to_the_page_that_asked_for_it(browser):
    form = await browser.get("/settings/sign-in", follow_redirects=True)
    assert 'name="next" value="/settings/sign-in"' in form.text
    answer = await sign_in(browser, " ANA@Example.org ", next="/settings/sign-in")
    assert (answer.status_code, answer.headers["location"]) == (303, "/settings/sign-in")
    assert await is_signed_in(browser)


@pytest.mark.parametrize("elsewhere", ["https://example.org", "//example.org", "/\\example.org", "/\r\nX: y"])
async def test_signing_in_never_leads_to_another_site(browser, elsewhere):
    assert (await sign_in(browser, next=elsewhere)).headers["location"] == "/"


async def test_the_page_offers_only_what_is_configured(browser, tmp_path):
    plain = (await browser.get("/login")).text
    assert "sends no mail" in plain
    assert not any(path in plain for path in ("/forgot", "/register", "/oidc/start"))
    provider = {"oidc_issuer": "http://127.0.0.1", "oidc_client_id": "ryvna", "oidc_name": "Example ID"}
    async with running_server(tmp_path / "other", **provider) as other:
        page = (await other.visitor().get("/login", params={"next": "/a?b=c&d"})).text
    assert 'href="/oidc/start?next=%2Fa%3Fb%3Dc%26d"' in page
    assert "Sign in with Example ID" in page


async def test_every_failure_gives_the_same_page_for_the_same_work(server, browser, monkeypatch):
    await enrol(server, "ben")
    await server.as_owner(suspension.suspend, account="ben")
    await server.connect("Has no password", account="cara")
    work, verify = [], argon2.PasswordHasher.verify

    def watched(hasher, password_hash, password):
        work.append(argon2.extract_parameters(password_hash))
        return verify(hasher, password_hash, password)

    monkeypatch.setattr(argon2.PasswordHasher, "verify", watched)
    before, answers = server.contents(), []
    for email in ("ana@example.org", "ben@example.org", "cara@example.org", "nobody@example.org"):
        answer = await sign_in(browser, email, ANOTHER)
        answers.append((answer.status_code, answer.text.replace(email, ""), answer.headers.get("set-cookie")))
    assert (answers[0][0], answers[0][2]) == (401, None)
    assert answers == [answers[0]] * 4
    assert work == [work[0]] * 4
    assert (work[0].type, work[0].memory_cost, work[0].parallelism) == (argon2.Type.ID, 46 * 1024, 1)
    assert server.contents() == before


@pytest.mark.parametrize(
    ("email", "password", "status"),
    [
        ("", "", 401),
        ('"><script>\0' + "é" * 5000, PASSWORD, 401),
        ("ana@example.org", PASSWORD + "\0", 401),
        ("ana@example.org", "x" * 1025, 400),
        ("ana@example.org", "x" * 900_000, 413),
    ],
    ids=["empty", "markup", "nul", "long", "huge"],
)
async def test_odd_input_is_refused_plainly(browser, email, password, status):
    answer = await sign_in(browser, email, password)
    assert answer.status_code == status
    assert "<script>" not in answer.text


async def test_another_site_can_sign_nobody_in_or_out(browser):
    foreign, form = {"origin": "https://example.org"}, {"email": "ana@example.org", "password": PASSWORD}
    assert (await browser.post("/login", data=form, headers=foreign)).status_code == 403
    await sign_in(browser)
    assert (await browser.post("/logout", headers=foreign)).status_code == 403
    assert (await browser.get("/logout")).status_code == 405
    assert await is_signed_in(browser)


async def test_signing_out_ends_that_sign_in_and_its_copies_only(server, browser):
    await sign_in(browser)
    copy, other = server.visitor(cookies=dict(browser.cookies)), await server.browser()
    assert await is_signed_in(copy)
    for _ in range(2):
        assert (await browser.post("/logout")).headers["location"] == "/login"
    assert [await is_signed_in(each) for each in (browser, copy, other)] == [False, False, True]


async def test_a_new_password_signs_out_other_browsers_and_leaves_assistants(server, browser, laptop):
    await sign_in(browser)
    other = await server.browser()
    assert (await change_password(browser)).status_code == 303
    assert (await is_signed_in(browser), await is_signed_in(other)) == (True, False)
    assert (await sign_in(other)).status_code == 401
    assert (await sign_in(other, password=ANOTHER)).status_code == 303
    await laptop.call("account_get")


@pytest.mark.parametrize(
    ("current", "new", "complaint"),
    [
        (ANOTHER, ANOTHER, "not your present"),
        (PASSWORD, "123456789", "at least 10"),
        (PASSWORD, "x" * 1025, "at most 1024"),
        (PASSWORD, "two lines\nof password", "one line"),
    ],
    ids=["wrong", "short", "long", "lines"],
)
async def test_a_refused_password_change_changes_nothing(server, browser, current, new, complaint):
    browser, before = await server.browser(), server.contents()
    answer = await change_password(browser, current, new)
    assert (answer.status_code, complaint in answer.text) == (400, True)
    assert server.contents() == before


async def test_a_first_password_needs_a_fresh_sign_in(server):
    assert (await change_password(server.visitor())).headers["location"] == "/login"
    stale = await server.browser()
    server.jump(minutes=11)
    assert "last ten minutes" in (await change_password(stale, "")).text
    assert (await change_password(await server.browser(), "", "ｃafe\u0301 au lait")).status_code == 303
    assert (await sign_in(server.visitor(), password="caf\u00e9 au lait")).status_code == 303


async def test_a_password_that_changes_while_it_is_checked_does_not_sign_in(server, browser, monkeypatch):
    matches = hashing.matches

    def overtaken(*args):
        trio.from_thread.run(server.as_owner, passwords.change, hashing.hash_password(ANOTHER))
        return matches(*args)

    monkeypatch.setattr(hashing, "matches", overtaken)
    assert (await sign_in(browser)).status_code == 401


async def test_without_mail_an_address_changes_at_once_and_is_unverified(server, browser):
    await server.connect("Tablet", account="ben")
    browser = await server.browser()

    async def change(email, password=PASSWORD):
        form = {"email": email, "current_password": password}
        return (await browser.post("/settings/sign-in/email", data=form)).status_code

    assert [await change("new@example.org", ANOTHER), await change("BEN@example.org")] == [400, 409]
    assert await change("new@example.org") == 303
    assert not find_account(server).email_verified
    assert (await sign_in(browser)).status_code == 401
    assert (await sign_in(browser, "new@example.org")).status_code == 303


async def test_guesses_from_the_owners_own_address_do_not_lock_out_a_known_browser(server, browser, held):
    await enrol(server, "ben")
    await sign_in(browser)
    await browser.post("/logout")
    held.release.set()
    stranger = server.visitor()
    server.clock.stop()
    answers = [await sign_in(stranger, password="guess") for _ in range(ATTEMPTS + 1)]
    assert answers[-1].status_code == 429
    assert 1 <= int(answers[-1].headers["retry-after"]) <= 2
    assert (await sign_in(browser)).status_code == 303

    # The cookie helps with no other account, and cannot be made up.
    assert (await sign_in(browser, "ben@example.org")).status_code == 429
    forged = browser.cookies["ryvna_device"].replace(find_account(server).id, find_account(server, "ben").id)
    assert (
        await sign_in(server.visitor(cookies={"ryvna_device": forged}), "ben@example.org")
    ).status_code == 429

    server.jump(seconds=2)
    assert (await sign_in(stranger)).status_code == 303


async def test_a_flood_gets_one_thread_and_a_short_queue_while_the_owner_carries_on(tmp_path, held):
    async with running_server(tmp_path / "data", rate_limit=0) as server, trio.open_nursery() as flood:
        await enrol(server)
        laptop, owner, stranger, refused = (
            await server.connect("Laptop"),
            server.visitor(),
            server.visitor(),
            [],
        )
        await sign_in(owner)

        async def guess():
            refused.append((await sign_in(stranger, password="guess")).status_code)

        for _ in range(1 + hashing.MOST_WAITING + 20):
            flood.start_soon(guess)
        await server.until(lambda: len(refused) == 20 and held.begun)
        await laptop.call("connection_inbox_get")
        assert (await sign_in(owner)).status_code == 303
        assert (refused, held.begun) == ([429] * 20, 1)
        held.release.set()


async def test_suspension_ends_waiting_calls_and_sign_ins_until_reactivation(server, browser, laptop):
    await sign_in(browser)
    begun = await laptop.call("file_upload_begin", name="notes.bin", size=1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            lambda: laptop.refused("ACCOUNT_SUSPENDED", "connection_inbox_get", wait_seconds=25)
        )
        await server.until_waiting(laptop)
        await server.as_owner(suspension.suspend)
        await server.until_waiting(laptop, 0)
    assert (await laptop.put(begun, b"x")).status_code == 403
    assert not await is_signed_in(browser)
    refusal = await sign_in(server.visitor())
    assert (refusal.status_code, "suspended" in refusal.text) == (403, True)

    await server.as_owner(suspension.reactivate)
    await laptop.call("account_get")
    assert await is_signed_in(browser)


async def test_only_someone_signed_in_has_a_large_form_read(server, browser):
    async def undeclared():
        yield b"a=1&" * 10_000

    form = {"content-type": "application/x-www-form-urlencoded"}
    assert (await browser.post("/logout", content=undeclared(), headers=form)).status_code == 413
    await sign_in(browser)
    assert (await browser.post("/logout", content=undeclared(), headers=form)).status_code == 303


async def test_another_programs_cookie_that_is_not_utf_8_is_ignored(server, browser):
    await sign_in(browser)
    cookie = f"name=José; ryvna_session={browser.cookies['ryvna_session']}".encode("latin-1")
    assert await is_signed_in(server.visitor(headers={"cookie": cookie}))
