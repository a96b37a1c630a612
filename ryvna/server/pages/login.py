"""Signing in with a password, and out."""

from urllib.parse import urlencode, urlsplit

import quart

from ...core.errors import RyvnaError
from ...core.identity import joining, passwords, sessions
from ...service.identity.sign_in import DEVICE_LIFETIME
from ..addresses import network_of
from ..cookies import read_cookie, session_cookie
from . import visitor
from .context import arrival, field, set_cookie, site
from .rendering import TEMPLATES, local_path, page, redirect

DEVICE = "ryvna_device"

TEMPLATES.globals["password_hint"] = f"At least {passwords.SHORTEST} characters."

blueprint = quart.Blueprint("login", __name__)


@blueprint.get("/login")
async def form() -> quart.Response:
    return _form()


@blueprint.post("/login")
async def sign_in() -> quart.Response:
    network, device = network_of(arrival().client), read_cookie(arrival(), DEVICE) or ""
    try:
        account_id, secret = await site().sign_ins.sign_in(field("email"), field("password"), network, device)
    except RyvnaError as error:
        return _form(error)
    return welcome(account_id, secret, _next())


@blueprint.post("/logout")
async def sign_out() -> quart.Response:
    if cookie := session_cookie(arrival()):
        await site().service.write(lambda tx, now: sessions.end(tx, cookie))
    return visitor.forget(redirect(f"/login?{urlencode({'next': _next()})}" if _next() != "/" else "/login"))


def welcome(account_id: str, secret: str, location: str = "/") -> quart.Response:
    """Send a browser on its way, signed in, and known from now on."""
    response = visitor.remember(redirect(location), secret)
    set_cookie(response, DEVICE, site().sign_ins.device_token(account_id), DEVICE_LIFETIME)
    return response


def ways_in() -> dict[str, object]:
    """What templates may know of the settings."""
    service = site().service
    settings = service.settings
    provider = settings.oidc_name or urlsplit(settings.oidc_issuer).hostname
    return {
        "has_mail": service.mailer is not None,
        "open_registration": settings.open_registration,
        "provider": provider if settings.oidc_issuer else None,
    }


def _next() -> str:
    return local_path(field("next") or quart.request.args.get("next"))


def _form(error: RyvnaError | None = None) -> quart.Response:
    with site().service.store.read() as tx:
        needs_setup = joining.needs_setup(tx)
    return page("login.html", error, next=_next(), needs_setup=needs_setup, **ways_in())
