"""Wake notices, set and tested in Chromium."""

from playwright.sync_api import expect
from standardwebhooks import Webhook

from .support.browser import check_accessible, make_account, serve_fresh
from .support.client import answer, relay


def test_the_owner_sets_a_target_tests_it_and_sees_its_fate(browser, installation):
    page = browser.open(serve_fresh(installation).setup_link)
    make_account(page)
    installation.key("Phone")
    page.get_by_role("link", name="Connections").first.click()
    page.get_by_role("link", name="Phone").first.click()
    page.get_by_role("link", name="Set up wake notices").click()
    with relay(None, lambda request, _: answer(204)) as hook:
        page.get_by_label("Webhook", exact=False).first.check()
        page.get_by_role("textbox", name="URL").fill(hook.url)
        page.get_by_role("button", name="Save target").click()
        secret = page.locator(".copyable code").inner_text()
        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("#notices .badge")).to_have_text("Accepted")
    (request,) = hook.requests
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "ryvna.test"
    check_accessible(page)

    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Notices").click()
    expect(page.get_by_role("heading", name="Turn notices on")).to_be_visible()
    check_accessible(page)
