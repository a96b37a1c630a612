"""What the OAuth handlers share."""

from typing import cast

import quart

from ...core.errors import invalid
from ...service.identity.oauth_clients import OAuthClients
from ...service.service import Service
from ..pages.context import arrival, site


class OAuth:
    def __init__(self, service: Service) -> None:
        self.clients = OAuthClients(service)
        # Only refusals are counted by address, since behind a tunnel everyone has the same one.
        self.refusals = service.throttle(30, 60)
        self.consents = service.throttle(60, 60)
        self.refreshes = service.throttle(120, 120)


def oauth() -> OAuth:
    extensions = quart.current_app.extensions
    if "oauth" not in extensions:
        extensions["oauth"] = OAuth(site().service)
    return cast(OAuth, extensions["oauth"])


def issuer() -> str:
    """Raises where OAuth cannot work, saying what will."""
    if found := site().addresses.oauth_issuer(arrival().origin):
        return found
    public_url = site().service.settings.public_url
    if public_url and site().addresses.oauth_issuer(public_url):
        raise invalid(f"OAuth works only at this server's public URL. Use {public_url}, or an API key here.")
    if public_url:
        raise invalid(
            f"OAuth needs HTTPS, and RYVNA_PUBLIC_URL is {public_url}. Change it, or use an API key."
        )
    raise invalid(
        "OAuth needs HTTPS, except on localhost. Use an API key, or serve HTTPS and set RYVNA_PUBLIC_URL."
    )
