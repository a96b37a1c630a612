"""Talking to the operator's OpenID provider, with Authlib's client on top of the outbound one.

Nothing is kept between sign-ins, which are rare. So a provider's new keys count at once, and one that is down
is noticed before a browser is sent to it.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

from ...core.errors import Code, RyvnaError, invalid
from ...core.identity.openid import Proof
from ..outbound import Outbound
from ..service import Service

log = logging.getLogger(__name__)

ANSWER_BYTES = 256 * 1024
CLOCK_SKEW_SECONDS = 120


class _App(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp):
    client_cls = AsyncOAuth2Client


class _Guarded(httpx2.AsyncBaseTransport):
    def __init__(self, outbound: Outbound, issuer: str) -> None:
        self._outbound = outbound
        self._issuer = httpx2.URL(issuer)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        return await self._outbound.fetch(
            request.method,
            str(url),
            headers={name: value for name, value in request.headers.items() if name != "accept-encoding"},
            content=await request.aread(),
            # The operator chose the issuer, but not every host that its metadata may name.
            trusted=url.host == self._issuer.host and url.scheme in ("https", self._issuer.scheme),
            max_bytes=ANSWER_BYTES,
        )


class Provider:
    def __init__(self, service: Service, redirect_uri: str) -> None:
        settings = service.settings
        self._issuer = settings.issuer
        self._redirect_uri = redirect_uri
        self._app = _App(
            FrameworkIntegration("provider"),
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret or None,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email",
                "code_challenge_method": "S256",
                "transport": _Guarded(service.outbound, self._issuer),
                "trust_env": False,
            },
        )

    async def authorization_url(self, state: str, nonce: str, verifier: str, *, afresh: bool) -> str:
        demands = {"prompt": "login", "max_age": "0"} if afresh else {}
        with _explained():
            made = await self._app.create_authorization_url(
                self._redirect_uri, state=state, nonce=nonce, code_verifier=verifier, **demands
            )
            if httpx2.URL(made["url"]).scheme not in ("https", httpx2.URL(self._issuer).scheme):
                raise ValueError("The authorization endpoint is not HTTPS")
            return str(made["url"])

    async def prove(self, code: str, nonce: str, verifier: str, *, signed_in_since: float | None) -> Proof:
        app = self._app
        with _explained():
            metadata = await app.load_server_metadata()
            methods = metadata.get("token_endpoint_auth_methods_supported") or []
            if app.client_secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
                app.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            token = await app.fetch_access_token(self._redirect_uri, code=code, code_verifier=verifier)
            claims = token["userinfo"] = await app.parse_id_token(token, nonce, leeway=CLOCK_SKEW_SECONDS)
            if claims is None:
                raise ValueError("The answer has no ID token")
            # Not every provider says when the person signed in.
            stale = (
                signed_in_since
                and claims.get("auth_time", signed_in_since) < signed_in_since - CLOCK_SKEW_SECONDS
            )
            if "email" not in claims and "userinfo_endpoint" in metadata:
                claims = await app.userinfo(token=token)
            proof = self._proof(claims)
        if stale:
            raise invalid("The provider did not ask you to sign in again. Sign out there, and try again.")
        return proof

    def _proof(self, claims: Mapping[str, Any]) -> Proof:
        subject, email = claims["sub"], claims.get("email")
        if not isinstance(subject, str) or not 0 < len(subject) <= 255 or not subject.isprintable():
            raise ValueError("The subject is not 1 to 255 characters of text")
        if not isinstance(email, str) or not 0 < len(email) <= 254 or not email.isprintable():
            return Proof(self._issuer, subject, "", False)
        # Some providers send this as a string.
        return Proof(self._issuer, subject, email, str(claims.get("email_verified")).lower() == "true")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        log.warning(
            "A sign-in with the OpenID provider was refused: %.300r", f"{error.error}: {error.description}"
        )
        raise invalid(
            "The provider's answer could not be accepted. Try again; if that fails too, the operator will find "
            "the reason in the log."
        ) from None
    # Authlib takes the provider's JSON as it comes, so a wrong shape can raise nearly anything.
    except Exception as error:
        log.warning("The OpenID provider did not answer properly: %.300r", error)
        raise RyvnaError(
            Code.UPSTREAM_UNAVAILABLE,
            "The sign-in provider is not answering properly. Try again later, or sign in another way.",
        ) from None
