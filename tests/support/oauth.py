"""An OAuth client that takes each step by hand, with a signed-in browser beside it."""

import html
import re
import secrets
from urllib.parse import parse_qsl, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from msgspec.structs import replace

from ryvna.core.identity import connections
from ryvna.core.identity.records import ACCOUNTS

from .assistant import Assistant

CALLBACK = "http://127.0.0.1:4567/callback"


def query_of(response):
    assert response.status_code == 303, response.text
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def error_of(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["error"]


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


async def submit(browser, page, **fields):
    """Send a consent page's form."""
    assert page.status_code == 200, page.text
    action = html.unescape(re.search(r'<form method="post" action="(/oauth/[^"]+)"', page.text)[1])
    usual = {"label": "Desk", "access": "full", "decision": "allow"}
    return await browser.post(action, data=_given(usual | fields))


async def disturb(server, event, connection_id):
    """Have one of the things happen that end a connection's codes and tokens."""
    match event:
        case "revoked":
            await server.as_owner(connections.revoke, connection_id)
        case "reconnected":
            await server.as_owner(connections.reconnect, connection_id, None, None)
        case "suspended":
            await server.as_owner(
                lambda owner: ACCOUNTS.put(
                    owner.tx, (owner.account.id,), replace(owner.account, suspended=True)
                )
            )
        case "moved":
            server.settings = replace(server.settings, public_url="https://moved.example.org")
            await server.restart()


class App:
    """In every step, a keyword replaces the usual parameter, and None leaves it out."""

    def __init__(self, server, browser, client_id, redirect_uri=CALLBACK, **credentials):
        self.server = server
        self.browser = browser
        self.id = client_id
        self.redirect_uri = redirect_uri
        self.credentials = {"client_id": client_id} | credentials
        self.verifier = secrets.token_urlsafe(32)

    @classmethod
    async def registered(cls, server, account="ana", redirect_uri=CALLBACK, **metadata):
        usual = {
            "client_name": "Desk app",
            "redirect_uris": [redirect_uri],
            "token_endpoint_auth_method": "none",
        }
        response = await server.http.post("/oauth/register", json=_given(usual | metadata))
        assert response.status_code == 201, response.text
        given = response.json()
        browser = await server.browser(account)
        return cls(
            server, browser, given["client_id"], redirect_uri, client_secret=given.get("client_secret")
        )

    def request(self, **parameters):
        usual = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.redirect_uri,
            "code_challenge": create_s256_code_challenge(self.verifier),
            "code_challenge_method": "S256",
            "state": "kept",
        }
        return _given(usual | parameters)

    async def ask(self, **parameters):
        return await self.browser.get("/oauth/authorize", params=self.request(**parameters))

    async def code(self, asking=None, **fields):
        return query_of(await submit(self.browser, await self.ask(**asking or {}), **fields))["code"]

    async def post(self, path, fields):
        return await self.server.http.post(path, data=_given(self.credentials | fields))

    async def exchange(self, code, **fields):
        usual = {
            "grant_type": "authorization_code",
            "redirect_uri": self.redirect_uri,
            "code_verifier": self.verifier,
        }
        return await self.post("/oauth/token", usual | {"code": code} | fields)

    async def sign_in(self, asking=None, **fields):
        response = await self.exchange(await self.code(asking, **fields))
        assert response.status_code == 200, response.text
        return response.json()

    async def try_refresh(self, tokens, **fields):
        usual = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return await self.post("/oauth/token", usual | fields)

    async def refresh(self, tokens, **fields):
        response = await self.try_refresh(tokens, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    async def revoke(self, token, **fields):
        return await self.post("/oauth/revoke", {"token": token} | fields)

    def using(self, tokens):
        return Assistant(self.server, None, tokens["access_token"])

    async def connection(self, tokens):
        return (await self.using(tokens).call("account_get"))["connection"]

    async def works(self, tokens):
        return (await self.using(tokens).attempt("account_get"))["ok"]
