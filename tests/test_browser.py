"""A newcomer's first minutes, in Chromium."""

import base64
import hashlib
import json
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from .support.assistant import MCP_HEADERS
from .support.browser import (
    LAN_NAME,
    PHONE,
    check_accessible,
    copy,
    follow,
    make_account,
    other_site,
    press,
    serve_fresh,
    sign_in,
)

VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).rstrip(b"=").decode()
WHO_AM_I = json.dumps(
    {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ryvna_account_get"}}
)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def served(installation):
    return serve_fresh(installation)


@pytest.fixture
def home(browser, served):
    page = browser.open(served.setup_link)
    make_account(page)
    return page


def assistants(page):
    return page.get_by_role("region", name="Assistants").get_by_role("listitem")


def commands(page, with_key=False):
    """What the copy button of each client gives, by way of Home. The last client's steps stay open."""
    press(page, "Show me the steps", "link")
    chooser, copied = page.url, []
    for client in ("Gemini CLI", "Codex", "Claude Code"):
        page.goto(chooser)
        follow(page.get_by_role("link", name=client))
        if with_key:
            press(page, "Make the key")
        copied.append(copy(page.locator(".copyable", has_text="mcp add"), "this text").splitlines()[0])
    return copied


def ask_for_consent(url, redirect_uri, name="Desk app"):
    """The id of a newly registered client, and where it would send the browser."""
    client = {"client_name": name, "redirect_uris": [redirect_uri], "token_endpoint_auth_method": "none"}
    client_id = httpx2.post(f"{url}/oauth/register", json=client).json()["client_id"]
    query = {
        "response_type": "code",
        "client_id": client_id,
        "redirect_uri": redirect_uri,
        "state": "a b&c",
        "code_challenge": CHALLENGE,
        "code_challenge_method": "S256",
    }
    return client_id, f"{url}/oauth/authorize?{urlencode(query)}"


def test_the_printed_link_leads_through_home_to_the_lines_that_connect_each_client(browser, served):
    page = browser.open(served.setup_link)
    check_accessible(page)
    make_account(page)

    expect(page.get_by_role("heading", level=1)).to_have_text("Welcome, Ana")
    expect(page.get_by_text("No assistant yet")).to_be_visible()
    check_accessible(page)
    mcp_url = f"{served.url}/api/mcp"
    assert copy(page, "the MCP URL") == mcp_url
    assert commands(page) == [
        f"gemini mcp add --transport http --scope user ryvna {mcp_url}",
        f"codex mcp add ryvna --url {mcp_url}",
        f"claude mcp add --transport http --scope user ryvna {mcp_url}",
    ]

    page.goto(served.setup_link)
    expect(page.get_by_role("alert")).to_be_visible()
    check_accessible(page)


def test_everything_works_over_plain_http_under_the_name_of_the_machine(browser, served):
    origin = served.url.replace("127.0.0.1", LAN_NAME)
    page = browser.open(served.setup_link.replace(served.url, origin))
    assert page.evaluate("[isSecureContext, 'clipboard' in navigator]") == [False, False]
    make_account(page)

    expect(page.get_by_text("needs HTTPS")).to_be_visible()
    check_accessible(page)
    assert set(re.findall(r"https?://[^/\s]+", page.locator("body").text_content())) == {origin}
    mcp_url, header = f"{origin}/api/mcp", "--header 'Authorization: Bearer ${RYVNA_API_KEY}'"
    assert copy(page, "the MCP URL") == mcp_url
    assert commands(page, with_key=True) == [
        f"gemini mcp add --transport http --scope user ryvna {mcp_url} {header}",
        f"codex mcp add ryvna --url {mcp_url} --bearer-token-env-var RYVNA_API_KEY",
        f"claude mcp add --transport http --scope user ryvna {mcp_url} {header}",
    ]

    key = copy(page, "the key")
    answer = page.evaluate(
        "([url, options]) => fetch(url, options).then(response => response.json())",
        [
            mcp_url,
            {"method": "POST", "headers": MCP_HEADERS | {"authorization": f"Bearer {key}"}, "body": WHO_AM_I},
        ],
    )
    assert answer["result"]["structuredContent"]["data"]["account"]["handle"] == "ana"

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{origin}/login")
    sign_in(page)
    expect(assistants(page).first).to_contain_text("Claude Code")


def test_home_lists_connections_as_text_and_leaves_out_the_revoked(home, installation):
    label = MARKUP + "W" * 70
    installation.key(label, "--alias", "odd", "--read-only")
    installation.run("connection", "revoke", installation.key("Gone")["connection_id"])
    home.reload()

    expect(assistants(home)).to_have_text(f"{label} @odd API key · added just now Read only Not listening")
    check_accessible(home)


def test_a_phone_reaches_the_navigation_and_signs_out_without_scripts(browser, served):
    page = browser.open(served.setup_link, viewport=PHONE, java_script_enabled=False)
    make_account(page)
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)
    expect(page.get_by_role("navigation")).to_be_hidden()

    page.get_by_role("button", name="Menu").click()
    expect(page.get_by_role("link", name="Home")).to_have_attribute("aria-current", "page")
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{served.url}/login")
    page.goto(served.url)
    expect(page).to_have_url(f"{served.url}/login")


@pytest.mark.parametrize("scripts", ["off", "still loading"])
def test_nothing_is_destroyed_unasked_without_the_script(browser, installation, served, scripts):
    page = browser.open(served.setup_link, java_script_enabled=scripts != "off")
    make_account(page)
    key = installation.key("Laptop")
    headers = {"authorization": f"Bearer {key['api_key']}"}
    page.route("**/ryvna.js*", lambda route: None)
    page.goto(f"{served.url}/connections/{key['connection_id']}", wait_until="commit")

    for answer, status in (("Cancel", 200), ("Continue", 401)):
        page.get_by_role("button", name="Revoke", exact=True).click()
        expect(page.get_by_role("heading", name="Are you sure?")).to_be_visible()
        expect(page.get_by_text("Laptop will lose its access at once.")).to_be_visible()
        page.get_by_text(answer, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Laptop")
        assert httpx2.get(f"{served.url}/api/v1/memories", headers=headers).status_code == status


@pytest.mark.parametrize("scripts", [True, False])
def test_consent_after_signing_in_brings_a_working_code_to_the_client(browser, served, home, scripts):
    with other_site() as client:
        redirect_uri = f"{client.url}/callback"
        client_id, url = ask_for_consent(served.url, redirect_uri)
        page = browser.open(url, java_script_enabled=scripts)
        sign_in(page)
        page.get_by_label("Connection name").fill("Desk")
        page.get_by_label("Read only").check()
        page.get_by_role("button", name="Allow").click()
        expect(page.get_by_role("heading")).to_have_text("Another site")

    (visit,) = client.visits
    answer = dict(parse_qsl(urlsplit(visit).query))
    code = answer.pop("code")
    assert answer == {"state": "a b&c", "iss": served.url}
    exchange = {"client_id": client_id, "redirect_uri": redirect_uri, "code": code, "code_verifier": VERIFIER}
    httpx2.post(
        f"{served.url}/oauth/token", data=exchange | {"grant_type": "authorization_code"}
    ).raise_for_status()
    home.reload()
    expect(assistants(home)).to_have_text("Desk OAuth · added just now Read only Not listening")


def test_denying_consent_tells_the_client_even_with_the_form_unfilled(served, home):
    with other_site() as client:
        home.goto(ask_for_consent(served.url, f"{client.url}/callback", MARKUP)[1])
        expect(home.get_by_text(MARKUP)).to_be_visible()
        check_accessible(home)
        home.get_by_label("Connection name").clear()
        home.get_by_role("button", name="Deny").click()
        expect(home).to_have_url(re.compile(f"^{client.url}/callback"))
    assert dict(parse_qsl(urlsplit(client.visits[0]).query))["error"] == "access_denied"


@pytest.mark.parametrize("host", ["127.0.0.1", LAN_NAME], ids=["loopback", "lan"])
def test_a_form_from_another_port_is_refused_although_it_carries_the_cookie(browser, served, host):
    origin = served.url.replace("127.0.0.1", host)
    page = browser.open(served.setup_link.replace(served.url, origin))
    make_account(page)
    with other_site(f"<form method=post action='{origin}/logout'><button>Go</button></form>") as other:
        page.goto(other.url.replace("127.0.0.1", host))
        with page.expect_response(f"{origin}/logout") as posted:
            page.get_by_role("button").click()

    assert posted.value.status == 403
    assert "ryvna_session" in posted.value.request.header_value("cookie")
    expect(page.get_by_role("alert")).to_contain_text("another site")
    page.goto(origin)
    expect(page.get_by_role("heading", level=1)).to_have_text("Welcome, Ana")


def test_the_pages_around_signing_in_are_accessible(browser, served, home):
    home.get_by_role("link", name="Settings").click()
    home.get_by_role("link", name="Sign-in methods").click()
    expect(home).to_have_title("Sign-in methods · Ryvna")
    check_accessible(home)
    page = browser.open(f"{served.url}/login")
    sign_in(page, "nobody")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("E-mail address")).to_have_value("nobody@example.org")
    check_accessible(page)


def test_beside_a_tunnel_the_lan_gets_its_own_url_and_is_told_where_oauth_works(browser, installation):
    served = serve_fresh(installation, "--public-url", "https://ryvna.example")
    origin = served.url.replace("127.0.0.1", LAN_NAME)
    page = browser.open(origin + urlsplit(served.setup_link).path)
    make_account(page)

    assert copy(page, "the MCP URL") == f"{origin}/api/mcp"
    expect(page.get_by_text("OAuth works only there")).to_contain_text("https://ryvna.example")
