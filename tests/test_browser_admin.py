"""Home, Settings and Admin, in Chromium."""

import zipfile

import httpx2
from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, make_account, press, serve_fresh

MARKUP = "<img src=x onerror=alert(1)>"


def test_home_keeps_itself_current(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.setup_link)
    make_account(page, name=MARKUP)
    key = installation.key(MARKUP, "--days", "3")["api_key"]
    with httpx2.Client(base_url=f"{served.url}/api/v1", headers={"authorization": f"Bearer {key}"}) as api:
        api.post("/direct/messages", json={"to": "@owner", "body": "Hello"}).raise_for_status()
        api.post("/direct/listen", json={}).raise_for_status()

    news = page.get_by_role("list", name="What is new").get_by_role("link")
    expect(news).to_have_text(["1 new message from your assistants", f"1 expiring key {MARKUP}, in 3 days"])
    expect(page.get_by_text("Listening", exact=True)).to_be_visible()
    expect(page.get_by_role("heading", name="Save a first memory")).to_be_visible()
    expect(page.locator(".chart rect")).to_be_visible()
    check_accessible(page)


def test_a_second_person_is_invited_limited_and_suspended_then_exports_and_leaves(browser, installation):
    served = serve_fresh(installation)
    ana = browser.open(served.setup_link)
    make_account(ana)
    for link in ("Admin", "Server health"):
        ana.get_by_role("link", name=link).click()
    check_accessible(ana)
    ana.get_by_role("link", name="Invitations").click()
    ana.get_by_role("button", name="Make a link").click()
    link = ana.locator(".copyable pre").inner_text()
    check_accessible(ana)
    ben = browser.open(link)
    make_account(ben, "ben", MARKUP)
    installation.key(MARKUP, account="ben")

    ana.get_by_role("link", name="People").click()
    check_accessible(ana)
    ana.get_by_role("link", name=MARKUP).click()
    ana.get_by_role("textbox", name="Storage").fill("2 GiB")
    press(ana, "Save limits")
    expect(ben.get_by_text("of 2.0 GiB")).to_be_visible()
    check_accessible(ana)
    confirm(ana, "Revoke")
    expect(ben.get_by_text("revoked by an administrator")).to_be_visible()
    confirm(ana, "Suspend")
    expect(ben.get_by_role("alert")).to_contain_text("suspended")
    press(ana, "Reactivate")

    ben.goto(f"{served.url}/settings")
    with ben.expect_download() as download:
        ben.get_by_role("button", name="Download my data").click()
    with zipfile.ZipFile(download.value.path()) as export:
        assert b'"ben"' in export.read("ryvna.json")
    ben.get_by_text("I want to delete my account").click()
    check_accessible(ben)
    ben.get_by_label("Type your handle").fill("ben")
    ben.get_by_label("Your password").fill("a long enough password")
    confirm(ben, "Delete my account")
    expect(ben.get_by_role("heading")).to_have_text("Your account is deleted")
    check_accessible(ben)
    ana.get_by_role("link", name="All people").click()
    expect(ana.get_by_role("listitem")).to_contain_text(["@ana"])
    expect(ana.get_by_text("@ben")).to_have_count(0)
