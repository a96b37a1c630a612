"""Making keys and pairing secrets, and showing each once.

A secret waits in memory for the page that its form redirects to. So it is in no URL, and neither a reload
nor a double click makes a second one.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import cast

import quart

from ....core.calls import idempotency
from ....core.calls.call import Call
from ....core.errors import invalid
from ....core.identity import connections, credentials, pairing, scopes
from ....core.identity.records import Connection
from ...pages import visitor
from ...pages.context import field, site, typed

TERMS = {"30": "30 days", "90": "90 days", "365": "A year", "0": "Until you revoke it"}
_ACCESS = {"full": scopes.FULL_ACCESS, "read": scopes.READ_ONLY}
_KEPT = timedelta(minutes=1)

# By sign-in, connection and generation.
Unshown = dict[tuple[str, str, int], tuple[str, datetime]]


def expiry(days: str, now: datetime) -> datetime | None:
    if days not in TERMS:
        raise invalid("Choose how long the key lasts.")
    return now + timedelta(days=int(days)) if int(days) else None


async def create() -> str:
    """The id of the connection that the posted form describes."""
    label, access, days, pairs = field("label"), field("access"), field("days"), field("means") == "pairing"
    if access not in _ACCESS:
        raise invalid("Choose full access or read only.")

    def make(owner: Call) -> tuple[Connection, str]:
        if pairs:
            return pairing.begin(owner, label, _ACCESS[access])
        made = connections.create(owner, label, _ACCESS[access], expiry(days, owner.now))
        return made, credentials.issue_key(owner.tx, made)

    return await _once(make)


async def renew(connection_id: str) -> None:
    days, pairs = field("days"), field("means") == "pairing"

    def make(owner: Call) -> tuple[Connection, str]:
        if pairs:
            return pairing.begin_again(owner, connection_id)
        renewed = connections.reconnect(owner, connection_id, None, expiry(days, owner.now))
        return renewed, credentials.issue_key(owner.tx, renewed)

    await _once(make)


def take_secret(connection: Connection) -> str | None:
    """Its new secret, if this browser has just made one and not yet seen it."""
    kept = _unshown().pop((visitor.caller().credential, connection.id, connection.generation), None)
    return kept[0] if kept else None


async def _once(make: Callable[[Call], tuple[Connection, str]]) -> str:
    if not field("idempotency_key"):
        raise invalid("The form was incomplete. Reload the page and try again.")
    unshown, sign_in = _unshown(), visitor.caller().credential
    key = f"{quart.request.path} {sorted(typed().items())}"

    def make_and_keep(owner: Call) -> str:
        # Kept here, since a second click cancels the handler of the first.
        made, secret = make(owner)
        unshown[sign_in, made.id, made.generation] = secret, owner.now + _KEPT
        return made.id

    return await visitor.write(lambda owner: idempotency.make_once(owner, key, lambda: make_and_keep(owner)))


def _unshown() -> Unshown:
    unshown = cast(Unshown, quart.current_app.extensions.setdefault("unshown_secrets", {}))
    now = site().service.clock()
    for key, (_, until) in unshown.copy().items():
        if until <= now:
            del unshown[key]
    return unshown
