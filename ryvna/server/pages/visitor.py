"""The person at the browser. Pages act as their connection @owner, through the same pipeline as every call."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

import quart
import trio

from ...core.calls.call import Call, Door
from ...core.catalog import OPERATIONS
from ...core.errors import Code, RyvnaError
from ...core.identity import sessions
from ...core.identity.records import Account
from ...service.pipeline import Caller
from ..cookies import SESSION, session_cookie
from .context import arrival, set_cookie, site

T = TypeVar("T")

PAGE_BYTES = 256_000


def caller() -> Caller:
    """Raises if nobody is signed in, which sends the browser to the sign-in page."""
    if "caller" not in quart.g:
        cookie = session_cookie(arrival())
        if not cookie:
            raise RyvnaError(Code.AUTH_REQUIRED, "Sign in first.")
        # Quart cancels a handler whose client has gone, so there is no hang-up to wait for.
        quart.g.caller = site().pipeline.signed_in(
            cookie, Door(arrival().origin, PAGE_BYTES), trio.sleep_forever
        )
    return cast(Caller, quart.g.caller)


def account() -> Account | None:
    """Who is signed in, if anyone."""
    try:
        return read(lambda owner: owner.account)
    except RyvnaError:
        return None


def read(look: Callable[[Call], T]) -> T:
    return site().pipeline.read(caller(), look)


async def write(change: Callable[[Call], T]) -> T:
    """`change` runs in the writer's thread, where Quart's request is out of reach: read the form first."""
    site().pipeline.count(caller().connection.id)
    return await site().pipeline.write(caller(), change)


async def call(operation: str, /, **arguments: Any) -> Any:
    return await site().pipeline.call(caller(), OPERATIONS[operation], arguments)


def remember(response: quart.Response, secret: str) -> quart.Response:
    set_cookie(response, SESSION, secret, sessions.LIFETIME)
    return response


def forget(response: quart.Response) -> quart.Response:
    set_cookie(response, SESSION, "", timedelta())
    return response
