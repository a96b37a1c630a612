"""What happens around every page: the CSRF check, confirmations, the security headers, and errors."""

from urllib.parse import urlencode

import quart
from werkzeug.exceptions import HTTPException

from ...core.errors import Code, RyvnaError, invalid, not_found
from ...service.failures import as_refusal
from .. import envelope
from . import forms
from .context import arrival, field
from .rendering import local_path, page, redirect, respond
from .wording import for_a_person

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    # A page whose form leads to another site sets `POLICY` itself: browsers apply this rule to redirects too.
    "Content-Security-Policy": f"{POLICY}; form-action 'self'",
    "Cache-Control": "no-store",
    # Under "no-referrer", browsers would send our own forms with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
# Programs call these from anywhere, and they take no cookie.
OPEN_TO_ALL_SITES = ("/oauth/token", "/oauth/register", "/oauth/revoke")

blueprint = quart.Blueprint("guards", __name__)


@blueprint.before_app_request
async def take_forms_only_from_this_site() -> None:
    request = quart.request
    if request.method in ("GET", "HEAD", "OPTIONS") or request.path in OPEN_TO_ALL_SITES:
        return
    if _is_cross_site():
        raise RyvnaError(
            Code.ORIGIN_NOT_ALLOWED, "This form was sent from another site, so nothing was done."
        )
    if request.mimetype == "application/x-www-form-urlencoded":
        quart.g.typed = await forms.read()


def _is_cross_site() -> bool:
    """Browsers send Sec-Fetch-Site to secure origins only, and Origin to all. Other programs send neither."""
    headers = quart.request.headers
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    origin = headers.get("Origin")
    return (
        origin is not None
        and origin != arrival().origin
        and origin.partition("://")[2] != arrival().host.lower()
    )


@blueprint.before_app_request
async def ask_if_the_script_did_not() -> quart.Response | None:
    """The script leaves the question out of a form once it is answered. But it may be off, or still loading."""
    if not field("confirm"):
        return None
    came_from = (quart.request.referrer or "").partition(arrival().host)[2]
    return page("confirm.html", back=local_path(came_from))


@blueprint.after_app_request
async def add_security_headers(response: quart.Response) -> quart.Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


@blueprint.app_errorhandler(Exception)
async def refuse(error: Exception) -> quart.Response:
    request = quart.request
    refusal = _http_refusal(error) if isinstance(error, HTTPException) else as_refusal(error)
    if refusal.code.status == 401:
        back = request.full_path.removesuffix("?") if request.method == "GET" else "/"
        return redirect("/login" if back == "/" else f"/login?{urlencode({'next': back})}")
    if "text/html" in request.headers.get("Accept", ""):
        return page("error.html", for_a_person(refusal))
    return respond(envelope.failure(refusal), refusal.code.status, mimetype="application/json")


def _http_refusal(error: HTTPException) -> RyvnaError:
    match error.code:
        case 404:
            return not_found("page", "If you are connecting an assistant, the MCP endpoint is /api/mcp.")
        case 405:
            return RyvnaError(Code.METHOD_NOT_ALLOWED, "This path does not take that method.")
        case 413:
            return RyvnaError(Code.TOO_LARGE, "That is more than a request can hold.")
    return invalid("The request was malformed or incomplete. Try again.")
