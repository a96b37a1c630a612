"""The three ways for a client to be known, with what real clients are reported to send."""

import httpx2
import pytest
from msgspec.structs import replace

from ryvna.core.errors import RyvnaError
from ryvna.service.outbound import Outbound
from ryvna.service.settings import OAuth, OAuthClient, load_settings

from .support.oauth import CALLBACK, App, error_of, submit
from .support.server import running_server

DOCUMENT = "https://app.example/client.json"
CLAUDE = "https://claude.ai/api/mcp/auth_callback"
CHATGPT = "https://chatgpt.com/connector_platform_oauth_redirect"
PORTLESS = ["http://localhost/callback", "http://127.0.0.1/callback"]
VS_CODE = ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"]
CURSOR = [
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
]
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


class Web:
    """Stands in for the internet: no name is looked up, and no connection is made."""

    def __init__(self, server, url=DOCUMENT, **metadata):
        self.document = {"client_id": url, "client_name": "Published", "redirect_uris": [CALLBACK]} | metadata
        self.status, self.headers, self.address, self.fetches = 200, {}, "93.184.216.34", 0
        transport = httpx2.MockTransport(self._answer)
        server.service.outbound = Outbound(server.settings, resolve=self._resolve, transport=transport)

    async def _resolve(self, name):
        return [self.address]

    def _answer(self, request):
        self.fetches += 1
        return httpx2.Response(self.status, headers=self.headers, json=self.document)


async def stays_signed_in(app):
    return await app.works(await app.refresh(await app.sign_in()))


@pytest.mark.parametrize(
    ("metadata", "used"),
    [
        (
            {
                "redirect_uris": [CLAUDE],
                "grant_types": ["authorization_code", JWT_BEARER],
                "scope": "claudeai",
            },
            CLAUDE,
        ),
        ({"redirect_uris": [CLAUDE], "token_endpoint_auth_method": "client_secret_post"}, CLAUDE),
        ({"redirect_uris": [CHATGPT], "token_endpoint_auth_method": "private_key_jwt"}, CHATGPT),
        ({"redirect_uris": PORTLESS, "token_endpoint_auth_method": None}, "http://localhost:53124/callback"),
        ({"redirect_uris": ["http://127.0.0.1:41000/callback/a1"]}, "http://127.0.0.1:41001/callback/a1"),
        (
            {"redirect_uris": ["http://localhost:7777/oauth/callback"]},
            "http://localhost:40123/oauth/callback",
        ),
        ({"redirect_uris": ["http://[::1]/callback"], "client_name": None}, "http://[::1]:5000/callback"),
        ({"redirect_uris": ["com.example.app:/callback"]}, "com.example.app:/callback"),
        ({"redirect_uris": VS_CODE}, "http://127.0.0.1:50211/"),
        ({"redirect_uris": VS_CODE}, "http://127.0.0.1:33418"),
        *(({"redirect_uris": CURSOR}, each) for each in CURSOR),
    ],
)
async def test_registrations_as_clients_send_them_lead_to_a_lasting_sign_in(server, metadata, used):
    app = await App.registered(server, redirect_uri=used, **metadata)
    assert (await submit(app.browser, await app.ask())).headers["location"].startswith(f"{used}?code=")
    assert await stays_signed_in(app)


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "javascript://app.example/%0aalert(1)",
        "data:text/html,x",
        "file:///etc/passwd",
        "http://app.example/cb",
        "http://localhost.app.example/cb",
        "https://claude.ai@app.example/cb",
        "https://app.example\\.claude.ai/cb",
        "https://app.example/cb#fragment",
        "https://app.example/cb\r\nSet-Cookie: a=b",
        "https://сlaude.ai/cb",
        "/cb",
    ],
)
async def test_an_unsafe_redirect_is_never_registered(server, uri):
    alone = await server.http.post("/oauth/register", json={"redirect_uris": [uri]})
    assert error_of(alone) == "invalid_redirect_uri"
    app = await App.registered(server, redirect_uris=[uri, CALLBACK])
    assert (await app.ask(redirect_uri=uri)).status_code == 400
    assert (await app.ask()).status_code == 200


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"{}", "invalid_redirect_uri"),
        (b'{"redirect_uris": []}', "invalid_redirect_uri"),
        (
            b'{"redirect_uris": [%s]}' % b",".join(b'"https://a.example/%d"' % n for n in range(200)),
            "invalid_redirect_uri",
        ),
        (b'{"redirect_uris": "https://a.example/"}', "invalid_client_metadata"),
        (b'{"client_name": "\xff"}', "invalid_client_metadata"),
        (b'{"a": ' + b"[" * 15_000, "invalid_client_metadata"),
        (b"[]", "invalid_client_metadata"),
    ],
    ids=range(7),
)
async def test_bad_metadata_is_refused_in_the_terms_of_rfc_7591(server, body, error):
    assert error_of(await server.http.post("/oauth/register", content=body)) == error


async def test_a_registration_survives_a_restart_and_expires_unless_it_is_used(server):
    used, unused = await App.registered(server), await App.registered(server)
    await server.restart()
    await used.sign_in()
    server.jump(days=91)
    used.browser = unused.browser = await server.browser()
    assert ((await used.ask()).status_code, (await unused.ask()).status_code) == (200, 400)


async def test_an_altered_client_id_is_unknown(server):
    app, other = await App.registered(server), await App.registered(server)
    forged = f"{app.id.partition('.')[0]}.{other.id.partition('.')[2]}"
    assert (await app.ask(client_id=forged)).status_code == 400


async def test_a_client_with_a_secret_must_send_it(server):
    app = await App.registered(server, token_endpoint_auth_method="client_secret_basic")
    tokens = await app.sign_in()
    for secret in (None, "wrong"):
        assert error_of(await app.try_refresh(tokens, client_secret=secret), 401) == "invalid_client"
        assert (
            error_of(await app.revoke(tokens["refresh_token"], client_secret=secret), 401) == "invalid_client"
        )
    await app.refresh(tokens)


@pytest.mark.parametrize(
    ("url", "metadata", "used"),
    [
        (
            "https://claude.ai/oauth/mcp-oauth-client-metadata",
            {"redirect_uris": [CLAUDE], "grant_types": ["authorization_code", "refresh_token", JWT_BEARER]},
            CLAUDE,
        ),
        (
            "https://chatgpt.com/oauth/client.json",
            {
                "redirect_uris": [CHATGPT],
                "token_endpoint_auth_method": "private_key_jwt",
                "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            },
            CHATGPT,
        ),
        (
            "https://claude.ai/oauth/claude-code-client-metadata",
            {"redirect_uris": PORTLESS},
            "http://localhost:61234/callback",
        ),
        (
            "https://chatgpt.com/oauth/codex/a1/client.json",
            {"redirect_uris": PORTLESS},
            "http://127.0.0.1:61234/callback",
        ),
        ("https://vscode.dev/oauth/client-metadata.json", {"redirect_uris": VS_CODE}, VS_CODE[1]),
    ],
)
async def test_documents_as_clients_publish_them_lead_to_a_lasting_sign_in(server, url, metadata, used):
    Web(server, url, **metadata)
    app = App(server, await server.browser(), url, used)
    assert f"as described by {httpx2.URL(url).host}" in (await app.ask()).text
    assert await stays_signed_in(app)


async def test_a_document_is_fetched_neither_for_a_stranger_nor_for_a_refresh(server):
    web, app = Web(server), App(server, server.visitor(), DOCUMENT)
    assert (await app.ask()).headers["location"].startswith("/login?")
    assert error_of(await app.exchange("guess")) == "invalid_client"
    assert web.fetches == 0
    app.browser = await server.browser()
    tokens = await app.sign_in()
    await server.restart()
    web = Web(server)
    server.jump(days=30)
    assert await app.works(await app.refresh(tokens))
    assert web.fetches == 0


@pytest.mark.parametrize(
    ("headers", "fresh_minutes"),
    [
        ({}, 5),
        ({"cache-control": "public, max-age=3600"}, 60),
        ({"cache-control": "max-age=3600", "age": "3000"}, 10),
        ({"cache-control": f"max-age={10**30}"}, 24 * 60),
        ({"date": "Mon, 04 Jan 2027 10:00:00 GMT", "expires": "Mon, 04 Jan 2027 10:20:00 GMT"}, 20),
        ({"cache-control": "no-store, max-age=3600"}, 0),
        ({"expires": "0"}, 0),
    ],
)
async def test_a_document_is_cached_as_its_headers_say(server, headers, fresh_minutes):
    web, app = Web(server), App(server, await server.browser(), DOCUMENT)
    web.headers = headers
    await app.ask()
    web.document["redirect_uris"] = ["https://app.example/changed"]
    if fresh_minutes:
        server.jump(minutes=fresh_minutes - 1)
        assert (await app.ask()).status_code == 200
        server.jump(minutes=1)
    assert (await app.ask()).status_code == 400
    assert web.fetches == 2


@pytest.mark.parametrize(
    ("metadata", "answer", "reason"),
    [
        ({"client_id": "https://claude.ai/client.json"}, {}, "as its client_id"),
        ({"client_name": None}, {}, "client_name"),
        ({"redirect_uris": ["javascript:alert(1)"]}, {}, "no redirect URI"),
        ({"redirect_uris": 7}, {}, "not a client metadata document"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, {}, "method none"),
        ({"padding": "x" * 20_000}, {}, "more than"),
        ({}, {"status": 302, "headers": {"location": "https://app.example/other.json"}}, "status 302"),
        ({}, {"address": "10.0.0.7"}, "not public"),
    ],
)
async def test_a_bad_document_gets_a_page_and_is_not_remembered(server, metadata, answer, reason):
    vars(Web(server, **metadata)).update(answer)
    app = App(server, await server.browser(), DOCUMENT)
    refused = await app.ask()
    assert refused.status_code in (400, 502)
    assert reason in refused.text
    Web(server)
    assert (await app.ask()).status_code == 200


@pytest.mark.parametrize(
    "url",
    [
        "http://app.example/client.json",
        "https://app.example",
        "https://app.example/a/../client.json",
        "https://me@app.example/client.json",
        f"{DOCUMENT}#fragment",
    ],
)
async def test_only_a_plain_https_url_with_a_path_names_a_document(server, url):
    web = Web(server, url)
    assert (await App(server, await server.browser(), url).ask()).status_code == 400
    assert web.fetches == 0


async def test_the_operator_can_switch_documents_off_and_list_such_a_client_instead(tmp_path):
    listed = OAuth([OAuthClient(DOCUMENT, PORTLESS, "Listed")])
    async with running_server(tmp_path, oauth_client_documents=False, oauth=listed) as server:
        web, app = Web(server), App(server, await server.browser(), DOCUMENT)
        metadata = (await server.http.get("/.well-known/oauth-authorization-server")).json()
        assert not metadata["client_id_metadata_document_supported"]
        assert "pre-register" in (await app.ask(client_id="https://other.example/client.json")).text
        assert "unverified" not in (await app.ask()).text
        assert await stays_signed_in(app)
        assert web.fetches == 0


async def test_a_listed_client_can_refresh_only_while_it_is_listed(tmp_path):
    listed = OAuth([OAuthClient("desk", [CALLBACK], client_secret="open sesame")])
    async with running_server(tmp_path, oauth=listed) as server:
        app = App(server, await server.browser(), "desk", client_secret="open sesame")
        tokens = await app.refresh(await app.sign_in())
        assert error_of(await app.try_refresh(tokens, client_secret=None), 401) == "invalid_client"
        server.settings = replace(server.settings, oauth=OAuth())
        await server.restart()
        assert error_of(await app.try_refresh(tokens)) == "invalid_client"


def test_an_unsafe_redirect_in_the_settings_stops_the_start(tmp_path):
    (tmp_path / "ryvna.toml").write_text(
        '[[oauth.clients]]\nclient_id = "a"\nredirect_uris = ["http://a.example/cb"]'
    )
    with pytest.raises(RyvnaError, match=r"oauth in .*a\.example/cb"):
        load_settings(data_dir=str(tmp_path))
