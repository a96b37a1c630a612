"""Authlib, fitted to Ryvna's requests and clients, and with its unsafe defaults replaced."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qs

from authlib.oauth2 import OAuth2Error, rfc6749, rfc7636

from ...core.oauth import consent
from ...core.oauth.clients import SECRET_METHODS, Client
from ...service.urls import MCP_PATH

AUTH_METHODS = [*SECRET_METHODS, "none"]
GRANT_TYPES = ["authorization_code", "refresh_token"]

Answer = rfc6749.OAuth2Response


class Parameters(rfc6749.OAuth2Payload):
    """A query string or a form. An empty value counts as none."""

    def __init__(self, encoded: bytes) -> None:
        self._all = parse_qs(encoded.decode(errors="replace"))
        self._first = {name: values[0] for name, values in self._all.items()}

    @property
    def data(self) -> Mapping[str, str]:
        return self._first

    @property
    def datalist(self) -> Mapping[str, list[str]]:
        return self._all


class Request(rfc6749.OAuth2Request[Any, Any]):
    def __init__(self, issuer: str, parameters: Parameters, authorization: str = "") -> None:
        super().__init__("POST", issuer, headers={"Authorization": authorization})
        self.payload = parameters

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class AuthlibClient(rfc6749.ClientMixin):
    def __init__(self, record: Client) -> None:
        self.record = record

    def get_default_redirect_uri(self) -> str | None:
        return self.record.redirect_uris[0] if len(self.record.redirect_uris) == 1 else None

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return self.record.redirects_to(redirect_uri)

    def get_allowed_scope(self, scope: str | None) -> str:
        return " ".join(consent.asked_scopes(scope))

    def check_client_secret(self, client_secret: str) -> bool:
        return self.record.has_secret(client_secret)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method in SECRET_METHODS) == bool(self.record.secret_digest)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


class Pkce(rfc7636.CodeChallenge):
    """Only S256, and from every client. A challenge that names no method is plain, and so refused."""

    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: object) -> bool:
        return True

    def get_authorization_code_challenge_method(self, authorization_code: object) -> str:
        return "S256"


class Server(rfc6749.AuthorizationServer[Any, Any, Answer]):
    """Made anew for each request."""

    def __init__(self, find_client: Callable[[str], Client | None]) -> None:
        super().__init__()
        self._find_client = find_client

    def query_client(self, client_id: str) -> AuthlibClient | None:
        record = self._find_client(client_id)
        return AuthlibClient(record) if record else None

    def create_oauth2_request(self, request: Request) -> Request:
        return request

    def handle_response(self, status: int | None, body: Any, headers: list[tuple[str, str]]) -> Answer:
        return Answer(status, body, headers)

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""


def require_our_resource(request: rfc6749.OAuth2Request[Any, Any]) -> None:
    """RFC 8707. Older clients name none, and there is only one that they can mean."""
    mcp_url = request.uri + MCP_PATH
    if not all(consent.is_resource(each, mcp_url) for each in request.payload.datalist.get("resource", ())):
        raise OAuth2Error(f"The only resource here is {mcp_url}.", error="invalid_target")
