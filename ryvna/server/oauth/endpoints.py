"""What programs call: the metadata documents, and registering, getting tokens and revoking them."""

from datetime import datetime
from typing import Any

import msgspec
import quart
from authlib.common.errors import AuthlibHTTPError
from authlib.oauth2 import rfc6749
from werkzeug.exceptions import RequestEntityTooLarge, RequestTimeout

from ryvna_storage import Transaction

from ...core.errors import Code, RyvnaError
from ...core.identity.scopes import FULL_ACCESS
from ...core.oauth import clients
from ...service.failures import as_refusal
from ...service.urls import MCP_PATH
from ..addresses import network_of
from ..pages.context import arrival, site
from ..pages.rendering import respond
from .context import issuer, oauth
from .protocol import AUTH_METHODS, GRANT_TYPES, Answer, Parameters, Request
from .tokens import TokenServer

BODY_BYTES = 16_384

# These take no cookie, so a page of any site may call them.
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, MCP-Protocol-Version, *",
    "Access-Control-Expose-Headers": "Retry-After, WWW-Authenticate",
    "Access-Control-Max-Age": "86400",
}

blueprint = quart.Blueprint("oauth", __name__)


@blueprint.get("/.well-known/oauth-protected-resource")
@blueprint.get(f"/.well-known/oauth-protected-resource{MCP_PATH}")
@blueprint.get(f"/.well-known/oauth-protected-resource{MCP_PATH}/")
async def resource_metadata() -> quart.Response:
    # Some clients stop unless this is the very URL that they were given.
    slash = "/" if quart.request.path.endswith("/") else ""
    return _json(
        {
            "resource": issuer() + MCP_PATH + slash,
            "resource_name": "Ryvna",
            "authorization_servers": [issuer()],
            "scopes_supported": FULL_ACCESS,
            "bearer_methods_supported": ["header"],
        }
    )


@blueprint.get("/.well-known/oauth-authorization-server")
async def server_metadata() -> quart.Response:
    base = issuer()
    return _json(
        {
            "issuer": base,
            "authorization_endpoint": f"{base}/oauth/authorize",
            "token_endpoint": f"{base}/oauth/token",
            "registration_endpoint": f"{base}/oauth/register",
            "revocation_endpoint": f"{base}/oauth/revoke",
            "scopes_supported": FULL_ACCESS,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "authorization_response_iss_parameter_supported": True,
            "client_id_metadata_document_supported": site().service.settings.oauth_client_documents,
        }
    )


@blueprint.post("/oauth/register")
async def register() -> quart.Response:
    issuer()
    service = site().service
    try:
        metadata = msgspec.json.decode(await _body(), type=clients.Metadata)
    except (ValueError, RecursionError) as error:
        raise AuthlibHTTPError("invalid_client_metadata", f"Send the metadata as JSON. {error}") from None
    try:
        client, secret = clients.register(service.runtime.signing_key, service.clock(), metadata)
    except RyvnaError as error:
        raise AuthlibHTTPError("invalid_redirect_uri", error.message) from None
    registered = {
        "client_id": client.id,
        "client_id_issued_at": int(service.clock().timestamp()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": metadata.token_endpoint_auth_method if secret else "none",
    }
    return _json(
        registered | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}), 201
    )


@blueprint.post("/oauth/token")
async def token() -> quart.Response:
    """A request is tried on a reader first, so that one which would be refused never reaches the writer."""
    service, request, known = site().service, await _form(), oauth().clients

    def server(tx: Transaction, now: datetime) -> TokenServer:
        return TokenServer(tx, now, known, service.settings.public_url)

    with service.store.read() as tx:
        refreshing = server(tx, service.clock()).check_token_request(request)
    if refreshing:
        oauth().refreshes.count(refreshing, service.clock())
    return _relay(await service.write(lambda tx, now: server(tx, now).create_token_response(request)))


@blueprint.post("/oauth/revoke")
async def revoke() -> quart.Response:
    service, request, known = site().service, await _form(), oauth().clients

    def server(tx: Transaction, now: datetime) -> TokenServer:
        return TokenServer(tx, now, known, service.settings.public_url)

    with service.store.read() as tx:
        if not server(tx, service.clock()).check_revocation(request):
            return _json({})
    return _relay(await service.write(lambda tx, now: server(tx, now).revoke(request)))


@blueprint.after_request
async def allow_every_site(response: quart.Response) -> quart.Response:
    response.headers.update(_CORS)
    return response


@blueprint.errorhandler(Exception)
async def refuse(error: Exception) -> quart.Response:
    if not isinstance(error, AuthlibHTTPError):
        refusal = as_refusal(error)
        if refusal.retry_after_seconds:
            return _slow_down(
                {"error": "temporarily_unavailable", "error_description": refusal.message}, refusal
            )
        error = _in_oauth_terms(refusal)
    status, body, headers = error()
    try:
        if quart.request.method == "POST":
            oauth().refusals.count(network_of(arrival().client), site().service.clock())
    except RyvnaError as too_many:
        # With the true reason, so that a client among strangers still learns that it must sign in again.
        return _slow_down(body, too_many)
    return _relay(Answer(status, body, headers))


def _in_oauth_terms(refusal: RyvnaError) -> AuthlibHTTPError:
    if refusal.code.status >= 500:
        return AuthlibHTTPError("server_error", refusal.message, status_code=refusal.code.status)
    name = "invalid_grant" if refusal.code is Code.QUOTA_EXCEEDED else "invalid_request"
    return AuthlibHTTPError(name, refusal.message)


def _slow_down(body: Any, refusal: RyvnaError) -> quart.Response:
    return _relay(Answer(429, body, [("Retry-After", str(refusal.retry_after_seconds))]))


async def _body() -> bytes:
    try:
        if (quart.request.content_length or 0) <= BODY_BYTES:
            body = await quart.request.get_data(cache=True, as_text=False, parse_form_data=False)
            if len(body) <= BODY_BYTES:
                return body
    except RequestTimeout:
        raise AuthlibHTTPError("invalid_request", "The request stopped arriving.", status_code=408) from None
    except RequestEntityTooLarge:
        pass
    raise AuthlibHTTPError("invalid_request", "The request can hold 16 KiB.", status_code=413)


async def _form() -> Request:
    parameters = Parameters(await _body())
    if any(len(values) > 1 for name, values in parameters.datalist.items() if name != "resource"):
        raise rfc6749.InvalidRequestError("A parameter was sent more than once.")
    return Request(issuer(), parameters, quart.request.headers.get("Authorization", ""))


def _relay(answer: Answer) -> quart.Response:
    response = _json(answer.body, answer.status_code or 200)
    response.headers.update(answer.headers)
    return response


def _json(body: Any, status: int = 200) -> quart.Response:
    return respond(msgspec.json.encode(body), status, mimetype="application/json")
