"""Turning templates into responses."""

import gc
import mimetypes
import re
from collections.abc import AsyncIterator
from functools import cache
from hashlib import blake2s
from importlib import import_module
from importlib.resources import files
from typing import Any

import jinja2
import quart
import trio

from ... import __version__
from ...core.errors import RyvnaError, not_found
from . import visitor
from .context import arrival, typed

_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")

blueprint = quart.Blueprint("assets", __name__)


@cache
def _assets() -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in files("ryvna_web").joinpath("static").iterdir()}


@cache
def asset_url(name: str) -> str:
    """It changes with the content, so that browsers may keep the file for good."""
    return f"/static/{name}?v={blake2s(_assets()[name], digest_size=6).hexdigest()}"


@blueprint.get("/static/<name>")
async def asset(name: str) -> quart.Response:
    if name not in _assets():
        raise not_found("file", "Reload the page.")
    response = respond(_assets()[name], mimetype=mimetypes.guess_type(name)[0])
    # One script imports another by its bare name, which stays the same when the content changes.
    if "v" in quart.request.args:
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
    return response


# Not Quart's own environment, which renders asynchronously and so takes several times as long.
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ryvna_web"),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(asset_url=asset_url, version=__version__)


@blueprint.before_app_request
async def prepare_for_the_first_browser() -> None:
    """Compiling a template on the event loop would hold up every call, and at start-up would delay it."""
    if not _prepare.cache_info().currsize and "text/html" in quart.request.headers.get("Accept", ""):
        await trio.to_thread.run_sync(_prepare)


@cache
def _prepare() -> None:
    import_module("markdown_it")
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
    gc.freeze()  # All this lives for good, and would make every full collection longer.


def page(template: str, /, error: RyvnaError | None = None, **values: Any) -> quart.Response:
    """A page. With an error it has that status, and can show the message above the fields as they were typed."""
    shared = {
        "me": visitor.account(),
        "origin": arrival().origin,
        "path": quart.request.path,
        "typed": typed(),
        "reloadable": quart.request.method == "GET",
    }
    html = TEMPLATES.get_template(template).render(shared | values, error=error)
    response = respond(html, error.code.status if error else 200, mimetype="text/html")
    if error and error.retry_after_seconds:
        response.headers["Retry-After"] = str(error.retry_after_seconds)
    return response


def stream(body: AsyncIterator[bytes], mimetype: str, headers: dict[str, str]) -> quart.Response:
    response = respond(body, mimetype=mimetype, headers=headers)
    response.timeout = None  # Quart would cut it off after a minute.
    return response


def redirect(location: str) -> quart.Response:
    return respond("", 303, headers={"Location": location})


def local_path(wanted: str | None) -> str:
    """Where a visitor asked to go next, if that is on this site, and else Home."""
    return wanted if wanted and _LOCAL_PATH.fullmatch(wanted) else "/"


def respond(body: Any, status: int = 200, **options: Any) -> quart.Response:
    return quart.current_app.response_class(body, status, **options)
