"""The consent page."""

from typing import Any
from urllib.parse import urlencode

import quart
from authlib.oauth2 import OAuth2Error, rfc6749, rfc9207

from ...core.errors import RyvnaError, invalid
from ...core.oauth import codes, consent, redirects
from ...core.oauth.clients import Client
from ..pages import guards, visitor
from ..pages.context import field, site
from ..pages.rendering import page, redirect
from .context import issuer, oauth
from .protocol import Parameters, Pkce, Request, Server, require_our_resource

blueprint = quart.Blueprint("authorize", __name__)


class _Grant(rfc6749.AuthorizationCodeGrant[Any, Any, Any]):
    def validate_requested_scope(self) -> None:
        require_our_resource(self.request)


class _Issuer(rfc9207.IssuerParameter):
    def get_issuer(self) -> str:
        return issuer()


@blueprint.route("/oauth/authorize", methods=["GET", "POST"])
async def authorize() -> quart.Response:
    """The client's request stays in the query string, and is checked again when the form comes back."""
    request = Request(issuer(), Parameters(quart.request.query_string))
    me, client_id, known = visitor.account(), request.payload.client_id or "", oauth().clients
    if known.names_document(client_id):
        if me is None:
            return _sign_in_first(request)
        client: Client | None = await known.from_document(client_id, me.id)
    else:
        with site().service.store.read() as tx:
            client = known.known(tx, site().service.clock(), client_id)
    if client is None:
        raise invalid(
            "This server does not know the app that sent you here. Remove Ryvna from it, and add it again."
        )

    server = Server(lambda _: client)
    server.register_grant(_Grant, [Pkce()])
    server.register_extension(_Issuer())
    try:
        # Authlib holds back a refusal by redirect until someone is signed in, lest it serve as an open one.
        redirect_uri = server.get_consent_grant(request, me).redirect_uri
    except OAuth2Error as error:
        if not error.redirect_uri:
            raise invalid(f"The app's request was refused. {error.get_error_description()}") from None
        return _send_back(server, error.redirect_uri, error.get_body())
    if me is None or redirect_uri is None:
        return _sign_in_first(request)

    if quart.request.method != "POST":
        return _consent_page(request, client, redirect_uri)
    try:
        outcome = (
            ("error", "access_denied")
            if field("decision") == "deny"
            else ("code", await _allow(request, client))
        )
    except RyvnaError as error:
        return _consent_page(request, client, redirect_uri, error)
    state = request.payload.state
    return _send_back(server, redirect_uri, [outcome, ("state", state)] if state else [outcome])


async def _allow(request: Request, client: Client) -> str:
    if field("decision") != "allow":
        raise invalid("Choose Allow or Deny.")
    service, sent = site().service, request.payload
    terms = codes.Terms(
        client.id, sent.redirect_uri, sent.data["code_challenge"], service.settings.public_url
    )
    scopes = consent.chosen_scopes(consent.asked_scopes(sent.scope), field("access"))
    label, reconnect_id = field("label"), field("reconnect") or None
    oauth().consents.count(visitor.caller().connection.id, service.clock())
    return await visitor.write(lambda owner: codes.issue(owner, client, terms, scopes, label, reconnect_id))


def _consent_page(
    request: Request, client: Client, redirect_uri: str, error: RyvnaError | None = None
) -> quart.Response:
    response = page(
        "consent.html",
        error,
        action=_url_of(request),
        client=client,
        publisher=redirects.destination(client.id) if client.source == "document" else None,
        redirect_uri=redirect_uri,
        destination=redirects.destination(redirect_uri),
        on_this_device=redirects.leads_to_loopback(redirect_uri) or not redirect_uri.startswith("https:"),
        levels=consent.levels(consent.asked_scopes(request.payload.scope)),
        everything=consent.asked_scopes(None),
        existing=visitor.read(consent.reconnectable),
    )
    response.headers["Content-Security-Policy"] = guards.POLICY
    return response


def _send_back(server: Server, redirect_uri: str, parameters: list[tuple[str, Any]]) -> quart.Response:
    _, _, headers = server.encode_response(rfc6749.AuthorizationResponse(redirect_uri, parameters))
    return redirect(dict(headers)["Location"])


def _sign_in_first(request: Request) -> quart.Response:
    return redirect(f"/login?{urlencode({'next': _url_of(request)})}")


def _url_of(request: Request) -> str:
    return f"/oauth/authorize?{urlencode(request.payload.datalist, doseq=True)}"
