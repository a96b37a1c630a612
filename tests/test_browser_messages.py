"""Messages and Contacts, in Chromium."""

import httpx2
from playwright.sync_api import expect

from .support.browser import check_accessible, follow, make_account, serve_fresh

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_owner_chats_answers_an_assistant_deletes_and_blocks(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.setup_link)
    make_account(page)
    installation.json("account", "create", "ben", "--email", "ben@example.org", "--name", MARKUP)
    installation.run("contact", "add", "ana", "ben")
    mine, his = (installation.key(MARKUP, account=each)["api_key"] for each in ("ana", "ben"))

    def api(key, method, path, **fields):
        headers = {"authorization": f"Bearer {key}"}
        response = httpx2.request(method, f"{served.url}/api/v1{path}", headers=headers, json=fields or None)
        return response.raise_for_status().json()["data"]

    def press(name, confirm=False):
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).last.click()
            if confirm:
                page.get_by_role("dialog").get_by_role("button", name=name).click()

    page.goto(f"{served.url}/messages")
    api(his, "POST", "/messages", to="ana", body=MARKUP)
    expect(page.get_by_text("1 unread")).to_be_visible()
    check_accessible(page)
    with page.expect_response("**/read"):
        page.get_by_role("link", name=MARKUP).click()
    page.get_by_label("Your message").fill("Half\nwritten")
    with page.expect_response("**/read"):
        api(his, "POST", "/messages", to="ana", body="Still there?")
    assert api(mine, "GET", "/contacts")["contacts"][0]["unread"] == 0
    press("Send")
    assert api(his, "GET", "/inbox")["conversations"][0]["messages"][0]["body"] == "Half\nwritten"
    check_accessible(page)
    press("Delete", confirm=True)
    expect(page.get_by_text("This message was deleted.")).to_be_visible()

    page.goto(f"{served.url}/messages/owner")
    api(mine, "POST", "/direct/messages", to="@owner", body=MARKUP)
    expect(page.get_by_role("heading", name="1 new")).to_be_visible()
    check_accessible(page)
    press("Acknowledge")
    page.get_by_role("link", name="Reply").click()
    page.get_by_label("Your reply").fill("Go ahead")
    press("Send")
    api(mine, "POST", "/direct/inbox/ack", receipt=api(mine, "GET", "/direct/inbox")["receipt"])
    expect(page.locator(".mine")).to_contain_text("Acknowledged")
    check_accessible(page)
    page.get_by_role("link", name="All exchanges").click()
    expect(page.get_by_text("2 messages")).to_be_visible()
    check_accessible(page)

    follow(page.get_by_role("link", name="Delete old messages"))
    page.get_by_label("How old").select_option("Of any age")
    press("Delete messages", confirm=True)
    expect(page.get_by_role("status")).to_have_text("2 messages were deleted.")
    check_accessible(page)

    page.goto(f"{served.url}/contacts")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    check_accessible(page)
    press("Block @ben", confirm=True)
    press("Unblock @ben")
    page.get_by_label("Add someone").fill("ben")
    press("Send request")
    expect(page.get_by_role("button", name="Withdraw")).to_be_visible()
