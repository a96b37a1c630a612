"""Where a connection's notices go. Only its owner chooses, and no message or tool argument can."""

import base64
import re
import secrets
from itertools import islice
from urllib.parse import urlsplit

from .. import activity
from ..errors import invalid, not_found
from ..identity.records import CONNECTIONS, Actor, Connection
from . import notices
from .records import NOTICES, TARGETS, Notice, Target, Way

_URL = re.compile(r"https?://[!-~]{1,2000}", re.IGNORECASE)
_NTFY_PATH = re.compile(r".*/[A-Za-z0-9_-]{1,64}")


def of(owner: Actor, connection_id: str) -> Target | None:
    return TARGETS.get(owner.tx, (owner.account.id, connection_id))


def latest_notices(owner: Actor, connection_id: str, count: int) -> list[Notice]:
    return list(islice(NOTICES.scan(owner.tx, (owner.account.id, connection_id), reverse=True), count))


def wakeable(owner: Actor, connection_id: str) -> Connection:
    connection = CONNECTIONS.get(owner.tx, (owner.account.id, connection_id))
    if connection is None or connection.revoked_at:
        raise not_found("connection", "A revoked one cannot be woken.")
    return connection


def choose(owner: Actor, connection_id: str, way: Way, url: str = "", trusted: bool = False) -> Target:
    """A webhook gets a new secret each time."""
    wakeable(owner, connection_id)
    if way == "email":
        if not owner.account.email_verified:
            raise invalid("Notices go only to the account's own verified address. Verify it first.")
        target = Target(way)
    else:
        if not _URL.fullmatch(url):
            raise invalid("Give a URL such as https://example.org/path, in plain ASCII.")
        if way == "ntfy" and not _NTFY_PATH.fullmatch(urlsplit(url).path):
            raise invalid("An ntfy URL ends with its topic, as in https://ntfy.sh/a-long-random-name.")
        secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode() if way == "webhook" else ""
        target = Target(way, url, trusted, secret)
    if target != of(owner, connection_id):
        notices.cancel(owner.tx, (owner.account.id, connection_id), "The target was changed.")
        TARGETS.put(owner.tx, (owner.account.id, connection_id), target)
        activity.record(owner, "connection.wake_set", connection_id)
    return target


def clear(owner: Actor, connection_id: str) -> None:
    if notices.stop(owner.tx, owner.account.id, connection_id, "Notices were turned off."):
        activity.record(owner, "connection.wake_cleared", connection_id)


def send_test(owner: Actor, connection_id: str) -> None:
    if of(owner, connection_id) is None:
        raise invalid("Choose where notices go first.")
    notices.queue(owner.tx, owner.now, owner.account.id, connection_id, notices.TEST)
