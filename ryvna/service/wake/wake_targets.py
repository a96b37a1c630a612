"""Choosing a wake target, for the rules that depend on the server's settings."""

import logging
from datetime import datetime

from ryvna_storage import Transaction

from ...core.errors import invalid
from ...core.identity import accounts
from ...core.identity.records import ACCOUNTS, CONNECTIONS, Actor, as_owner
from ...core.wake import targets
from ...core.wake.records import Target, Way
from ..outbound import check_url
from ..settings import Settings

log = logging.getLogger(__name__)


def choose(
    settings: Settings, owner: Actor, connection_id: str, way: Way, url: str, by_operator: bool = False
) -> Target:
    trusted = by_operator or owner.account.admin
    if way != "email":
        check_url(settings, url.strip(), trusted)
    elif not (settings.smtp_url or settings.resend_api_key):
        raise invalid("This server sends no mail. Its operator can set RYVNA_SMTP_URL or RESEND_API_KEY.")
    return targets.choose(owner, connection_id, way, url.strip(), trusted)


def bind_from_settings(tx: Transaction, now: datetime, settings: Settings) -> None:
    """The three RYVNA_WAKE variables must agree with the store, so that a slip cannot send notices astray."""
    if not settings.wake_connection_id:
        return
    account = ACCOUNTS.get(tx, (settings.wake_user_id,)) or accounts.find(tx, settings.wake_user_id)
    if account is None:
        raise invalid("RYVNA_WAKE_USER_ID is not the id or handle of an account.")
    if account.email.lower() != settings.wake_email.lower() or not account.email_verified:
        raise invalid("RYVNA_WAKE_EMAIL is not that account's verified address.")
    connection = CONNECTIONS.get(tx, (account.id, settings.wake_connection_id))
    if connection is None:
        raise invalid("RYVNA_WAKE_CONNECTION_ID is not a connection of that account.")
    if connection.revoked_at:
        log.warning("RYVNA_WAKE_CONNECTION_ID names a revoked connection, so it has no effect.")
    else:
        choose(settings, as_owner(tx, now, account), connection.id, "email", "", by_operator=True)
