"""Discovery, consent and the code exchange."""

import html
import re
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
import trio
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from ryvna.core.identity import accounts, connections, sessions
from ryvna.core.identity.scopes import FULL_ACCESS, READ_ONLY

from .support.oauth import CALLBACK, App, disturb, error_of, query_of, submit
from .support.server import NO_CERTIFICATES, running_server

SERVER_METADATA = "/.well-known/oauth-authorization-server"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
PUBLIC = "https://ryvna.example.org"


@pytest.fixture
async def app(server):
    return await App.registered(server)


async def labels(server):
    return await server.as_owner(
        lambda owner: [each.label for each in connections.of_account(owner.tx, owner.account.id)][1:]
    )


class Keychain:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.parametrize("method", ["none", "client_secret_basic", "client_secret_post"])
async def test_the_sdk_signs_in_and_refreshes_given_only_the_url(server, method):
    browser, keychain, returned = await server.browser(), Keychain(), []

    async def open_browser(url):
        returned.append(query_of(await submit(browser, await browser.get(url), label="SDK")))

    async def callback():
        return AuthorizationCodeResult(**returned[-1])

    url = f"{server.url}/api/mcp"
    metadata = OAuthClientMetadata(redirect_uris=[CALLBACK], token_endpoint_auth_method=method)
    auth = OAuthClientProvider(url, metadata, keychain, open_browser, callback)
    async with (
        httpx2.AsyncClient(auth=auth, verify=NO_CERTIFICATES) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await client.call_tool("ryvna_memory_save", {"content": "The gate code is 2071"})
        first = keychain.tokens
        server.jump(hours=2)
        auth.context.token_expiry_time = 1
        found = await client.call_tool("ryvna_memory_search", {"query": "gate"})
    assert found.structured_content["data"]["results"][0]["excerpt"] == "The gate code is 2071"
    assert keychain.tokens.refresh_token != first.refresh_token
    assert len(returned) == 1
    assert await labels(server) == ["SDK"]


@pytest.mark.parametrize("method", ["POST", "GET", "HEAD"])
async def test_the_challenge_leads_to_both_metadata_documents(server, method):
    refused = await server.http.request(method, "/api/mcp", headers={"mcp-protocol-version": "2024-11-05"})
    assert refused.status_code == 401
    named = re.search(r'resource_metadata="([^"]+)"', refused.headers["www-authenticate"])[1]
    resource = (await server.http.get(named)).json()
    assert resource == (await server.http.get(RESOURCE_METADATA)).json()
    assert resource["resource"] == f"{server.url}/api/mcp"
    assert resource["scopes_supported"] == list(FULL_ACCESS)
    metadata = (await server.http.get(resource["authorization_servers"][0] + SERVER_METADATA)).json()
    assert metadata["issuer"] == server.url
    assert metadata["authorization_endpoint"] == f"{server.url}/oauth/authorize"
    assert metadata["code_challenge_methods_supported"] == ["S256"]
    assert metadata["authorization_response_iss_parameter_supported"]
    assert metadata["client_id_metadata_document_supported"]
    assert "none" in metadata["token_endpoint_auth_methods_supported"]


async def test_the_url_with_a_slash_is_a_resource_too(server):
    described = await server.http.get(f"{RESOURCE_METADATA}/api/mcp/")
    assert described.json()["resource"] == f"{server.url}/api/mcp/"


@pytest.mark.parametrize(
    "route",
    [
        f"GET {SERVER_METADATA}",
        f"GET {RESOURCE_METADATA}",
        *(f"POST /oauth/{name}" for name in ("token", "register", "revoke")),
    ],
)
async def test_pages_of_other_sites_can_call_what_takes_no_cookie(server, route):
    method, path = route.split()
    foreign = {"origin": "https://inspector.example", "sec-fetch-site": "cross-site"}
    asked = await server.http.options(path, headers=foreign | {"access-control-request-method": method})
    answered = await server.http.request(method, path, headers=foreign)
    assert asked.status_code == 200
    assert answered.status_code in (200, 400, 401)
    assert "Authorization" in asked.headers["access-control-allow-headers"]
    assert (
        asked.headers["access-control-allow-origin"] == answered.headers["access-control-allow-origin"] == "*"
    )


@pytest.mark.parametrize(("public_url", "advice"), [("", "needs HTTPS"), (PUBLIC, PUBLIC)])
async def test_on_plain_http_beyond_loopback_oauth_says_what_it_needs(tmp_path, public_url, advice):
    async with running_server(tmp_path, public_url=public_url) as server:
        lan = server.visitor(headers={"host": "192.168.1.20:7986", "accept": "text/html"})
        for path in (SERVER_METADATA, RESOURCE_METADATA, "/oauth/authorize"):
            assert advice in (await lan.get(path)).text
        for path in ("/oauth/register", "/oauth/token", "/oauth/revoke"):
            assert advice in (await lan.post(path)).json()["error_description"]


async def test_the_public_url_is_the_issuer_behind_a_proxy(tmp_path):
    async with running_server(tmp_path, public_url=PUBLIC) as server:
        app = await App.registered(server)
        app.browser.cookies.set("__Host-ryvna_session", app.browser.cookies["ryvna_session"])
        assert (await server.http.get(SERVER_METADATA)).json()["issuer"] == PUBLIC
        returned = query_of(await submit(app.browser, await app.ask(resource=f"{PUBLIC}:443/api/mcp")))
        assert returned["iss"] == PUBLIC
        assert await app.works((await app.exchange(returned["code"], resource=f"{PUBLIC}/api/mcp")).json())


async def test_consent_leads_with_the_redirect_and_cannot_be_framed(server):
    app = await App.registered(
        server, redirect_uri="https://app.example/cb", client_name="<b>Claude\u202e</b>"
    )
    page = await app.ask()
    assert "app.example" in re.search(r"<h1.*?</h1>", page.text, re.DOTALL)[0]
    assert "unverified" in page.text
    assert "ana@example.org" in page.text
    assert 'value="&lt;b&gt;Claude&lt;/b&gt;"' in page.text
    assert "<b>" not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert "form-action" not in page.headers["content-security-policy"]
    assert "access-control-allow-origin" not in page.headers


async def test_consent_warns_of_a_loopback_redirect(app):
    assert "a program on this device" in (await app.ask()).text


async def test_consent_is_never_skipped_and_each_makes_a_connection_at_the_exchange(server, app):
    code = await app.code(label="One")
    assert await labels(server) == []
    first = (await app.exchange(code)).json()
    second = await app.sign_in({"prompt": "none"}, label="Two")
    assert await labels(server) == ["One", "Two"]
    assert (first["token_type"], first["expires_in"]) == ("Bearer", 3600)
    assert [(await app.connection(each))["label"] for each in (first, second)] == ["One", "Two"]


@pytest.mark.parametrize("state", ["a b&c=d/é+", None])
async def test_the_redirect_keeps_its_query_and_carries_state_and_issuer(server, state):
    app = await App.registered(server, redirect_uri="https://app.example/cb?tenant=7")
    expected = {"tenant": "7", "iss": server.url} | ({"state": state} if state else {})
    allowed = query_of(await submit(app.browser, await app.ask(state=state)))
    assert allowed == expected | {"code": allowed["code"]}
    denied = query_of(await submit(app.browser, await app.ask(state=state), decision="deny", label=None))
    assert denied == expected | {"error": "access_denied"}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("changes", [{}, {"response_type": "token"}])
async def test_someone_not_signed_in_is_sent_to_sign_in_and_back(server, app, method, changes):
    asked = app.request(**changes)
    sent = await server.visitor().request(method, "/oauth/authorize", params=asked)
    assert sent.headers["location"].startswith("/login?")
    back = urlsplit(query_of(sent)["next"])
    assert (back.path, dict(parse_qsl(back.query))) == ("/oauth/authorize", asked)


@pytest.mark.parametrize(
    ("scope", "access", "granted"),
    [
        (None, "full", FULL_ACCESS),
        (None, "read_only", READ_ONLY),
        (" offline_access", "full", FULL_ACCESS),
        ("memory:write admin profile:read", "full", ("profile:read", "memory:write")),
        ("memory:write profile:read", "read_only", ("profile:read",)),
    ],
)
async def test_a_client_never_gets_more_than_it_asked_for(app, scope, access, granted):
    tokens = await app.sign_in({"scope": scope, "prompt": "consent"}, access=access)
    assert tokens["scope"].split() == (await app.connection(tokens))["scopes"] == list(granted)


async def test_reconnecting_keeps_the_connection_and_its_mail_and_ends_its_key(app, laptop, phone):
    await phone.call("connection_message_send", to="@laptop", body="Still there?")
    page = await app.ask()
    assert laptop.id in page.text
    assert "selected" not in page.text
    code = await app.code(reconnect=laptop.id)
    await laptop.call("account_get")
    tokens = (await app.exchange(code)).json()
    connection = await app.connection(tokens)
    assert (connection["connection_id"], connection["label"]) == (laptop.id, "Laptop")
    assert (await app.using(tokens).call("connection_inbox_get"))["messages"][0]["body"] == "Still there?"
    await laptop.refused("INVALID_CREDENTIAL", "account_get")


async def test_only_a_live_connection_of_ones_own_can_be_reconnected(server, app, laptop, stranger):
    await server.as_owner(connections.revoke, laptop.id)
    owner_id = await server.as_owner(lambda owner: owner.connection.id)
    for connection_id in (laptop.id, stranger.id, owner_id, "x" * 600):
        refused = await submit(app.browser, await app.ask(), reconnect=connection_id)
        assert (refused.status_code, "cannot be reconnected" in refused.text) == (400, True)


@pytest.mark.parametrize(
    "fields", [{"label": "owner"}, {"label": ""}, {"access": "root"}, {"decision": None}]
)
async def test_a_refused_form_comes_back_and_stores_nothing(server, app, fields):
    before = server.contents()
    refused = await submit(app.browser, await app.ask(), **{"label": "My desk"} | fields)
    assert refused.status_code == 400
    assert f'value="{fields.get("label", "My desk")}"' in refused.text
    assert "form-action" not in refused.headers["content-security-policy"]
    assert server.contents() == before


async def test_the_connection_limit_is_explained_at_consent_and_holds_at_the_exchange(server, app):
    await server.as_owner(accounts.set_limits, {"connections": 1})
    code = await app.code()
    await app.sign_in()
    assert error_of(await app.exchange(code)) == "invalid_grant"
    refused = await submit(app.browser, await app.ask())
    assert (refused.status_code, "connections" in refused.text) == (409, True)


@pytest.mark.parametrize("headers", [{"origin": "https://evil.example"}, {"sec-fetch-site": "same-site"}])
async def test_another_site_cannot_post_the_consent(server, app, headers):
    page, before = await app.ask(), server.contents()
    app.browser.headers.update(headers)
    assert (await submit(app.browser, page)).status_code == 403
    assert server.contents() == before


@pytest.mark.parametrize(
    "changes",
    [
        {"client_id": "unknown"},
        {"client_id": None},
        {"redirect_uri": "https://evil.example/callback"},
        {"redirect_uri": "https://evil.example/callback", "response_type": "token"},
        {"redirect_uri": "javascript:alert(1)"},
        {"redirect_uri": f"{CALLBACK}/more"},
        {"redirect_uri": f"{CALLBACK}#fragment"},
        {"redirect_uri": "http://localhost:4567/callback"},
        {"redirect_uri": "http://127.0.0.1:1@evil.example/callback"},
        {"redirect_uri": "http://127.0.0.1:99999/callback"},
        {"redirect_uri": [CALLBACK, "https://evil.example/callback"]},
    ],
)
async def test_a_bad_client_or_redirect_gets_a_page_and_no_redirect(server, app, changes):
    for browser in (app.browser, server.visitor()):
        refused = await browser.get("/oauth/authorize", params=app.request(**changes))
        assert (refused.status_code, refused.headers.get("location")) == (400, None)
        assert "app" in html.unescape(re.search(r'role="alert".*?</p>', refused.text, re.DOTALL)[0])


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": 'é"'}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"resource": "https://other.example/api/mcp"}, "invalid_target"),
    ],
)
async def test_other_bad_requests_are_refused_by_redirect(server, changes, error):
    app = await App.registered(server, token_endpoint_auth_method="client_secret_post")
    posted = await app.browser.post(
        "/oauth/authorize",
        params=app.request(**changes),
        data={"label": "A", "access": "full", "decision": "allow"},
    )
    for returned in map(query_of, (await app.ask(**changes), posted)):
        assert (returned["error"], returned["state"], returned["iss"]) == (error, "kept", server.url)
        assert "code" not in returned


@pytest.mark.parametrize("form", ["{url}/api/mcp", "{url}/api/mcp/", "{upper}/api/mcp", "{url}", "{url}/"])
async def test_the_resource_is_understood_as_clients_write_it(server, app, form):
    resource = form.format(url=server.url, upper=server.url.upper())
    assert await app.works(
        (await app.exchange(await app.code({"resource": resource}), resource=resource)).json()
    )


async def test_a_client_with_one_redirect_need_not_name_it(app):
    code = await app.code({"redirect_uri": None})
    assert await app.works((await app.exchange(code, redirect_uri=None)).json())


WRONG_EXCHANGES = [
    ({"code_verifier": "w" * 43}, "invalid_grant"),
    ({"code_verifier": None}, "invalid_request"),
    ({"redirect_uri": "http://127.0.0.1:4568/callback"}, "invalid_grant"),
    ({"resource": "https://other.example/api/mcp"}, "invalid_target"),
    ({"client_id": "unknown"}, "invalid_client"),
    ({"grant_type": "password"}, "unsupported_grant_type"),
    ({"grant_type": None}, "invalid_request"),
    ({"grant_type": ["authorization_code"] * 2}, "invalid_request"),
]


async def test_a_wrong_exchange_changes_nothing_before_or_after_the_right_one(server, app):
    other = await App.registered(server)
    code = await app.code()

    async def try_wrong_ones():
        before = server.contents()
        for changes, error in [*WRONG_EXCHANGES, ({"client_id": other.id}, "invalid_grant")]:
            assert error_of(await app.exchange(code, **changes)) == error
        assert server.contents() == before

    await try_wrong_ones()
    exchanged = await app.exchange(code)
    assert exchanged.headers["cache-control"] == "no-store"
    await try_wrong_ones()
    assert await app.works(exchanged.json())


async def test_a_replayed_code_is_refused_and_ends_what_it_gave_for_good(server, app):
    code = await app.code()
    tokens = await app.refresh((await app.exchange(code)).json())
    assert error_of(await app.exchange(code)) == "invalid_grant"
    await server.restart()
    assert not await app.works(tokens)
    assert error_of(await app.try_refresh(tokens)) == "invalid_grant"


async def test_a_race_for_one_code_has_one_winner(server, app):
    code, statuses = await app.code(), []

    async def exchange():
        statuses.append((await app.exchange(code)).status_code)

    async with trio.open_nursery() as nursery:
        for _ in range(8):
            nursery.start_soon(exchange)
    assert sorted(statuses) == [200] + [400] * 7
    assert await labels(server) == ["Desk"]


async def test_a_code_lasts_a_minute(server, app):
    early, late = await app.code(), await app.code()
    server.jump(seconds=45)
    assert (await app.exchange(early)).status_code == 200
    server.jump(seconds=15)
    assert error_of(await app.exchange(late)) == "invalid_grant"


@pytest.mark.parametrize("event", ["revoked", "reconnected", "suspended", "signed out", "moved"])
async def test_a_code_dies_with_what_it_was_given_under(server, app, laptop, event):
    code = await app.code(reconnect=laptop.id)
    if event == "signed out":
        await server.as_owner(sessions.end_all)
    else:
        await disturb(server, event, laptop.id)
    assert error_of(await app.exchange(code)) == "invalid_grant"
