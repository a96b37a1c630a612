"""Home, Settings and the error page."""

import re

from ryvna.core.contacts import relations
from ryvna.core.identity import accounts, administration
from ryvna.server.dashboard import home

from .support.sign_in import PASSWORD, enrol, find_account, is_signed_in


async def words(browser, path="/"):
    return " ".join(re.sub(r"<[^>]+>", " ", (await browser.get(path)).text).split())


async def test_home_names_each_set_up_step_until_it_is_done(server):
    browser = await server.browser()
    laptop = await server.connect("Laptop")
    assert "Step 1 of 4" in await words(browser)
    await laptop.call("account_get")
    assert "Step 2 of 4" in await words(browser)
    await laptop.call("memory_save", title="Tea", content="Green")
    assert "Step 3 of 4" in await words(browser)
    await server.connect("Phone")
    assert "Step 4 of 4" in await words(browser)
    await laptop.call("connection_message_send", to="@owner", body="Hello")
    assert "Step" not in await words(browser)


async def test_home_shows_what_is_new_to_its_owner_alone(server, laptop, friend, stranger):
    await laptop.call("connection_message_send", to="@owner", body="Hello")
    for body in ("One", "Two"):
        await friend.call("message_send", to="ana", body=body)
    await server.as_owner(relations.request, "ana", account="ben")
    await server.connect("Soon", days=13)
    await server.connect("Later", days=15)

    shown = await words(await server.browser())
    news = (
        "1 new message",
        "2 unread messages from @cara",
        "1 contact request from @ben",
        "1 expiring key Soon",
    )
    assert [each for each in news if each not in shown] == []
    assert "What is new" not in (await (await server.browser("ben")).get("/")).text


async def test_the_light_follows_the_lease(server, laptop):
    browser = await server.browser()
    await laptop.call("connection_listen")
    assert "Listening" in await words(browser)
    server.jump(seconds=61)
    assert "Listening" not in await words(browser)


async def test_the_chart_counts_messages_and_saves_by_day(server, laptop):
    server.clock.stop()
    await laptop.call("memory_save", title="Tea", content="Green")
    server.jump(days=1)
    for body in ("One", "Two"):
        await laptop.call("connection_message_send", to="@owner", body=body)
    page = (await (await server.browser()).get("/")).text
    rows = re.findall(r"</th><td>(\d+)</td><td>(\d+)</td>", page)
    assert rows == [("0", "0")] * 12 + [("0", "1"), ("2", "0")]
    bars = re.findall(r'<rect class="series-(\w+)"[^>]* height="([\d.]+)%"', page)
    assert bars == [("saves", "38.0"), ("messages", "76.0")]


async def test_the_name_changes_and_the_handle_does_not(server, laptop):
    browser = await server.browser()
    refused = await browser.post("/settings/profile", data={"display_name": "x" * 101})
    assert (refused.status_code, f'value="{"x" * 101}"' in refused.text) == (400, True)
    await browser.post("/settings/profile", data={"display_name": " Ana  B ", "handle": "other"})
    account = (await laptop.call("account_get"))["account"]
    assert (account["display_name"], account["handle"]) == ("Ana B", "ana")


async def test_deleting_needs_the_handle_and_the_password(server, laptop):
    await enrol(server)
    browser = await server.browser(follow_redirects=True)
    for handle, password in (("ben", PASSWORD), ("", PASSWORD), ("ana", "wrong"), ("ana", "")):
        refused = await browser.post(
            "/settings/delete", data={"handle": handle, "current_password": password}
        )
        assert refused.status_code == 400
    await laptop.call("account_get")

    done = await browser.post("/settings/delete", data={"handle": "@Ana ", "current_password": PASSWORD})
    assert "Your account is deleted" in done.text
    assert find_account(server) is None
    assert not (await laptop.attempt("account_get"))["ok"]


async def test_a_form_that_comes_with_its_question_is_asked_about_and_no_password_is_sent_back(server):
    await enrol(server)
    form = {"handle": "ana", "current_password": PASSWORD, "confirm": "All of <it>?"}
    asked = (await (await server.browser()).post("/settings/delete", data=form)).text
    assert "All of &lt;it&gt;?" in asked
    assert re.findall(r'<input[^>]* name="(\w+)"', asked) == ["current_password", "handle"]
    assert PASSWORD not in asked
    assert find_account(server) is not None


async def test_without_a_password_deleting_needs_a_fresh_sign_in(server):
    stale = await server.browser()
    server.jump(minutes=11)
    assert "last ten minutes. Sign out" in (await stale.post("/settings/delete", data={"handle": "ana"})).text
    await (await server.browser()).post("/settings/delete", data={"handle": "ana"})
    assert find_account(server) is None
    assert not await is_signed_in(stale)


async def test_the_last_administrator_is_told_why_not(server):
    await server.as_owner(administration.set_admin, True)
    browser = await server.browser()
    assert "You are the last administrator" in await words(browser, "/settings")
    assert (await browser.post("/settings/delete", data={"handle": "ana"})).status_code == 400
    assert await is_signed_in(browser)


async def test_the_error_page_speaks_to_a_person_and_json_to_a_program(server, monkeypatch):
    browser = await server.browser()
    monkeypatch.setattr(home, "_overview", lambda owner: 1 / 0)
    failed = await browser.get("/")
    assert (failed.status_code, "Something went wrong on the server" in failed.text) == (500, True)
    assert "idempotency_key" not in failed.text
    assert "idempotency_key" in (await browser.get("/", headers={"accept": "application/json"})).text

    monkeypatch.setattr(home, "_overview", lambda owner: accounts.named(owner.tx, "nobody"))
    assert "No such account. It may have been deleted" in await words(browser)
