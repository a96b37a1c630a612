"""What a Quart handler can ask about the server and the request."""

from dataclasses import dataclass
from datetime import timedelta
from typing import cast

import quart

from ...service.identity.sign_in import SignIns
from ...service.importing.uploaded import Imports
from ...service.mail.letters import Letters
from ...service.pipeline import Pipeline
from ...service.service import Service
from ..addresses import Addresses
from ..cookies import cookie_name
from ..exchange import Request


@dataclass(frozen=True)
class Site:
    service: Service
    pipeline: Pipeline
    addresses: Addresses
    sign_ins: SignIns
    letters: Letters
    imports: Imports


def site() -> Site:
    return cast(Site, quart.current_app.extensions["ryvna"])


def arrival() -> Request:
    """The request as the gate saw it, with its `origin`, `host` and `client`."""
    return cast(Request, cast(dict[str, object], quart.request.scope)["ryvna"])


def typed() -> dict[str, str]:
    """The fields of the form that was posted, if any."""
    return cast(dict[str, str], quart.g.get("typed", {}))


def field(name: str) -> str:
    return typed().get(name, "")


def set_cookie(response: quart.Response, name: str, value: str, lifetime: timedelta) -> None:
    """No lifetime removes it."""
    secure = arrival().origin.startswith("https:")
    # Lax, because OAuth clients and providers send the browser here from their own sites.
    response.set_cookie(
        cookie_name(arrival(), name), value, lifetime, secure=secure, httponly=True, samesite="Lax"
    )
