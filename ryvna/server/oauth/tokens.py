"""Token and revocation requests, each within one transaction."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from authlib.oauth2 import OAuth2Error, rfc6749, rfc7009
from msgspec.structs import asdict

from ryvna_storage import Transaction

from ...core.oauth import codes, grants
from ...service.identity.oauth_clients import OAuthClients
from .protocol import (
    AUTH_METHODS,
    GRANT_TYPES,
    Answer,
    AuthlibClient,
    Pkce,
    Request,
    Server,
    require_our_resource,
)


@dataclass
class _Code(rfc6749.AuthorizationCodeMixin):
    record: codes.Code

    @property
    def code_challenge(self) -> str:
        return self.record.terms.code_challenge

    def get_redirect_uri(self) -> str | None:
        return self.record.terms.redirect_uri


@dataclass
class _Token(rfc6749.TokenMixin):
    grant: grants.Grant

    def check_client(self, client: AuthlibClient) -> bool:
        return client.record.id == self.grant.client_id


class _CodeGrant(rfc6749.AuthorizationCodeGrant[Any, Any, _Code]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: "TokenServer"

    def query_authorization_code(self, code: str, client: AuthlibClient) -> _Code | None:
        server = self.server
        found = codes.find(server.tx, server.now, code, client.record.id, server.public_url)
        return _Code(found) if found else None

    def create_token_response(self) -> rfc6749.JsonResponse:
        server, code = self.server, self.request.authorization_code.record
        tokens = codes.redeem(server.tx, server.now, code, self.client.record)
        if tokens is None:
            # Authlib turns this into an answer, so the transaction still commits.
            raise rfc6749.InvalidGrantError("This code was used before, so its tokens no longer work.")
        return rfc6749.JsonResponse(asdict(tokens))


class _RefreshGrant(rfc6749.RefreshTokenGrant[Any, Any, _Token]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: "TokenServer"

    def authenticate_refresh_token(self, refresh_token: str) -> _Token | None:
        server = self.server
        found = grants.of_refresh_token(server.tx, server.now, refresh_token, server.public_url)
        return _Token(found) if found else None

    def _validate_token_scope(self, token: _Token) -> None:
        """Clients go on asking for everything after a read-only consent. The answer says what they have."""

    def create_token_response(self) -> rfc6749.JsonResponse:
        server, request = self.server, self.request
        grant, secret = request.refresh_token.grant, request.form["refresh_token"]
        tokens = grants.refresh(server.tx, server.now, grant, secret, self.client.record)
        return rfc6749.JsonResponse(asdict(tokens))


class _Revocation(rfc7009.RevocationEndpoint[Any, Any, _Token]):
    server: "TokenServer"

    def query_token(self, token_string: str, token_type_hint: str) -> _Token | None:
        found = grants.of_token(self.server.tx, self.server.now, token_string)
        return _Token(found) if found else None

    def revoke_token(self, token: _Token, request: rfc6749.OAuth2Request[Any, Any]) -> None:
        grants.revoke(self.server.tx, self.server.now, token.grant, request.form["token"])


class TokenServer(Server):
    """The `check_` methods only read, and raise what the full request would be refused with."""

    def __init__(self, tx: Transaction, now: datetime, clients: OAuthClients, public_url: str) -> None:
        super().__init__(lambda client_id: clients.known(tx, now, client_id))
        self.tx, self.now, self.public_url = tx, now, public_url
        self.register_grant(_CodeGrant, [Pkce()])
        self.register_grant(_RefreshGrant)
        self._revocation = _Revocation(self)

    def check_token_request(self, request: Request) -> str | None:
        """For a refresh, the id of the connection."""
        if request.payload.grant_type is None:
            raise rfc6749.InvalidRequestError("Send a URL-encoded form with a grant_type.")
        if request.payload.grant_type not in GRANT_TYPES:
            raise OAuth2Error(f"Use {' or '.join(GRANT_TYPES)}.", error="unsupported_grant_type")
        self.get_token_grant(request).validate_token_request()
        require_our_resource(request)
        return request.refresh_token.grant.credential.connection_id if request.refresh_token else None

    def check_revocation(self, request: Request) -> bool:
        """Whether there is anything to revoke."""
        client = self._revocation.authenticate_endpoint_client(request)
        return self._revocation.authenticate_token(request, client) is not None

    def revoke(self, request: Request) -> Answer:
        return self._revocation.create_endpoint_response(request)
