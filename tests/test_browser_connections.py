"""Connecting and managing an assistant, in Chromium."""

import httpx2
from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, copy, follow, make_account, press, serve_fresh

MARKUP = "<img src=x onerror=alert(1)>" + "W" * 60


def test_the_owner_connects_an_assistant_pings_it_and_revokes_it(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.setup_link)
    make_account(page)
    page.goto(f"{served.url}/connections/new")
    check_accessible(page)
    page.get_by_role("link", name="Claude Code").click()
    page.get_by_text("Use a key instead").click()
    page.get_by_label("Connection name").fill(MARKUP)
    press(page, "Make the key")
    key = copy(page, "the key")

    def call(method, path, **body):
        headers = {"authorization": f"Bearer {key}"}
        return httpx2.request(method, f"{served.url}/api/v1{path}", headers=headers, json=body or None).json()

    expect(page.get_by_text("Waiting for its first call")).to_be_visible()
    call("GET", "/account")
    expect(page.locator(".light.good")).to_have_text("Connected")
    expect(page.get_by_text(key)).to_be_visible()
    check_accessible(page)

    page.get_by_role("link", name="Give it an alias").click()
    page.get_by_label("Alias").fill("desk")
    page.get_by_role("button", name="Save name").click()
    expect(page.get_by_text("write to it as @desk")).to_be_visible()
    page.get_by_label("Answer some topics").check()
    page.get_by_label("What it may answer").fill("</textarea>" + MARKUP)
    page.get_by_role("button", name="Save policy").click()
    expect(page.get_by_role("status")).to_have_text("The response policy is saved.")

    press(page, "Send a ping")
    reached = page.locator("#ping .light.good")
    expect(reached).to_have_text(["Queued"])
    inbox = call("GET", "/direct/inbox")["data"]
    assert inbox["response_policy"]["instructions"] == "</textarea>" + MARKUP
    call("POST", "/direct/inbox/ack", receipt=inbox["receipt"])
    expect(reached).to_have_text(["Queued", "Acknowledged"])
    call("POST", "/direct/messages", reply_to_message_id=inbox["messages"][0]["message_id"], body=MARKUP)
    expect(reached).to_have_text(["Queued", "Acknowledged", "Answered"])
    check_accessible(page)

    press(page, "All connections", "link")
    expect(page.locator(".light")).to_have_text("Not listening")
    call("POST", "/direct/listen", release=False)
    expect(page.locator(".light")).to_have_text("Listening")
    check_accessible(page)

    follow(page.get_by_role("link", name=MARKUP))
    confirm(page, "Revoke")
    expect(page.locator(".light")).to_have_text("Revoked")
    assert call("GET", "/account")["error"]["code"] == "CONNECTION_REVOKED"

    for path in ("connections/new/chatgpt", "connect", "connection-messaging", "agent-instructions"):
        page.goto(f"{served.url}/{path}")
        check_accessible(page)
