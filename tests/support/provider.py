"""oidc-provider-mock on loopback, made to check PKCE, and able to misbehave."""

import threading
from operator import attrgetter
from urllib.parse import parse_qsl, urlsplit

import flask
import httpx2
import oidc_provider_mock
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import AuthorizationCodeGrant, OpenIDCode
from werkzeug.serving import make_server

from .server import NO_CERTIFICATES


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Provider:
    def __init__(self):
        # Changes to what it sends. None takes a claim out of the ID token.
        self.metadata, self.claims, self.forge = {}, {}, None
        self.down = False
        self._challenges = {}
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.before_request(self._check)
        app.after_request(self._alter)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.http = httpx2.Client(base_url=self.url, verify=NO_CERTIFICATES)

    def settings_for(self, origin, method="client_secret_basic"):
        asked = {"redirect_uris": [f"{origin}/oidc/callback"], "token_endpoint_auth_method": method}
        client = self.http.post("/oauth2/clients", json=asked).json()
        return {
            "oidc_issuer": self.url,
            "oidc_client_id": client["client_id"],
            "oidc_client_secret": "" if method == "none" else client["client_secret"],
            "oidc_name": "Example ID",
        }

    def know(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def approve(self, leaving, subject):
        """Where the provider sends the browser that `leaving` sent to it."""
        assert leaving.status_code == 303, leaving.text
        return self.http.post(leaving.headers["location"], data={"sub": subject}).headers["location"]

    def _check(self):
        request = flask.request
        if self.down:
            return "Down for repairs", 503
        if request.path == "/favicon.ico":
            return "", 204
        if (request.method, request.path) == ("GET", "/oauth2/authorize"):
            # Its own form loads a stylesheet from the internet.
            return '<form method="post"><button name="sub" value="ana-1">Approve</button></form>'
        if request.path == "/oauth2/token":
            proved = ("S256", create_s256_code_challenge(request.form["code_verifier"]))
            if self._challenges.get(request.form["code"]) != proved:
                return {"error": "invalid_grant"}, 400
        return None

    def _alter(self, response):
        request, body = flask.request, response.get_json(silent=True) or {}
        if request.path == "/oauth2/authorize" and (code := query_of(response.location or "").get("code")):
            self._challenges[code] = (request.args["code_challenge_method"], request.args["code_challenge"])
        elif "issuer" in body:
            response.data = flask.json.dumps(body | self.metadata)
        elif "id_token" in body:
            key = _key()
            token = jwt.decode(body["id_token"], key)
            claims = {
                name: value for name, value in (token.claims | self.claims).items() if value is not None
            }
            signed = self.forge(token.header, claims) if self.forge else jwt.encode(token.header, claims, key)
            response.data = flask.json.dumps(body | {"id_token": signed})
        return response


def _key():
    return RSAKey.import_key(flask.g.oidc_provider_mock_storage.jwk.as_dict(is_private=True))


def _adapt_to_authlib(monkeypatch):
    """The mock's version 0.3.4 relies on names that Authlib 1.10 dropped. Ryvna uses neither class."""
    for owner, name, value in (
        (FlaskOAuth2Request, "redirect_uri", property(attrgetter("payload.redirect_uri"))),
        (FlaskOAuth2Request, "data", property(attrgetter("payload.data"))),
        (OpenIDCode, "get_client_claims", lambda *_: {"iss": flask.request.host_url.rstrip("/")}),
        (OpenIDCode, "resolve_client_private_key", lambda *_: _key()),
    ):
        monkeypatch.setattr(owner, name, value, raising=False)


@pytest.fixture
def provider(monkeypatch):
    _adapt_to_authlib(monkeypatch)
    with_public_clients = [*AuthorizationCodeGrant.TOKEN_ENDPOINT_AUTH_METHODS, "none"]
    monkeypatch.setattr(AuthorizationCodeGrant, "TOKEN_ENDPOINT_AUTH_METHODS", with_public_clients)
    running = Provider()
    threading.Thread(target=running.server.serve_forever, args=(0.01,), daemon=True).start()
    with running.http:
        yield running
    running.server.shutdown()
