"""The pages that the other browser tests do not pass through are accessible too."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from playwright.sync_api import expect

from ryvna.server.dashboard.guides import CLIENTS, GUIDES

from .support.browser import check_accessible, make_account, press, serve_fresh
from .support.mail import smtp_server
from .support.ports import reserved_port

pytest_plugins = ["tests.support.provider"]


def environment(settings):
    return {f"RYVNA_{name.upper()}": value for name, value in settings.items()}


def check(page, title):
    expect(page).to_have_title(f"{title} · Ryvna")
    check_accessible(page)


def test_the_steps_of_every_client_the_archive_and_the_memory_editor(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.setup_link)
    make_account(page)
    for slug in CLIENTS:
        assert page.goto(f"{served.url}/connections/new/{slug}").ok
        check_accessible(page)

    gone = installation.key("Gone")["connection_id"]
    installation.run("connection", "revoke", gone)
    page.goto(f"{served.url}/connections/{gone}")
    press(page, "Archive")
    page.goto(f"{served.url}/connections/archived")
    expect(page.get_by_role("link", name="Gone")).to_be_visible()
    check_accessible(page)

    page.goto(f"{served.url}/memory/new")
    page.get_by_role("textbox", name="Text").fill("Water the plums")
    press(page, "Save")
    press(page, "Edit", "link")
    check_accessible(page)


def test_the_guides_as_a_visitor_sees_them(browser, installation):
    served = installation.serve()
    page = browser.open(f"{served.url}/login")
    for guide in GUIDES:
        assert page.goto(f"{served.url}/{guide}").ok
        check_accessible(page)


def test_the_pages_that_send_or_follow_a_mailed_link(browser, installation):
    with smtp_server() as box:
        served = serve_fresh(installation, env=environment(box.settings | {"open_registration": "true"}))
        page = browser.open(served.setup_link)
        make_account(page)
        page.goto(f"{served.url}/settings/sign-in")
        page.get_by_label("New address").fill("new@example.org")
        page.get_by_label("Your password").fill("a long enough password")
        press(page, "Change address")
        page.goto(next_link(box))
        check(page, "Confirm your address")
        press(page, "Confirm")

        for path, address, asking, following in (
            ("forgot", "new@example.org", "Reset your password", "Choose a password"),
            ("register", "ben@example.org", "Make an account", "Make your account"),
        ):
            page = browser.open(f"{served.url}/{path}")
            check(page, asking)
            page.get_by_label("E-mail address").fill(address)
            press(page, "Send me a link")
            page.goto(next_link(box))
            check(page, following)


def next_link(box):
    # Playwright's event loop occupies this thread.
    with ThreadPoolExecutor() as pool:
        return pool.submit(trio.run, box.next_mail).result().link


@pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")
def test_the_pages_after_a_sign_in_provider(browser, installation, provider):
    port = reserved_port()
    settings = provider.settings_for(f"http://127.0.0.1:{port}") | {"open_registration": "true"}
    installation.account("ben")
    served = installation.serve(port=port, env=environment(settings))
    provider.know("ana-1", email="ana@example.org", email_verified=True)

    page = browser.open(f"{served.url}/oidc/callback")
    check(page, "That sign-in did not work")
    page.goto(f"{served.url}/oidc/start")
    press(page, "Approve")
    expect(page).to_have_url(f"{served.url}/oidc/join")
    check(page, "Make your account")
