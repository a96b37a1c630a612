"""No connection sees a server until an administrator grants it. Whatever its owner allowed ends with the grant."""

from ryvna_storage import Transaction

from .. import activity
from ..errors import invalid, not_found
from ..identity.records import ACCOUNTS, CONNECTIONS, Actor, Connection
from . import approvals
from .records import GRANTS, PERMISSIONS, Grant


def is_grantable(connection: Connection) -> bool:
    return not connection.revoked_at and not all(scope.endswith(":read") for scope in connection.scopes)


def servers_of(tx: Transaction, connection: Connection) -> list[str]:
    """None while it is read-only, which reconnecting can make it."""
    return recorded_for(tx, connection) if is_grantable(connection) else []


def recorded_for(tx: Transaction, connection: Connection) -> list[str]:
    return [each.server for each in GRANTS.scan(tx, (connection.account_id, connection.id))]


def grant(actor: Actor, connection_id: str, server: str) -> None:
    """The caller has made sure that an administrator or the operator asks, and that the server is listed."""
    connection = CONNECTIONS.get(actor.tx, (actor.account.id, connection_id))
    if connection is None or connection_id == actor.account.owner_connection_id:
        raise not_found("connection of an assistant", "`ryvna connection list` shows the ids.")
    if not is_grantable(connection):
        raise invalid("A read-only or revoked connection cannot be granted a server.")
    key = (actor.account.id, connection_id, server)
    if not GRANTS.get(actor.tx, key):
        GRANTS.put(actor.tx, key, Grant(connection_id, server, actor.now))
        activity.record(actor, "tool.granted", f"{server} {connection_id}")


def ungrant(actor: Actor, connection_id: str, server: str) -> bool:
    """Whether it had been granted."""
    had = _end(actor.tx, actor.account.id, connection_id, server)
    if had:
        activity.record(actor, "tool.ungranted", f"{server} {connection_id}")
    return had


def end_for_connection(tx: Transaction, connection: Connection) -> None:
    for server in recorded_for(tx, connection):
        _end(tx, connection.account_id, connection.id, server)


def end_for_server(tx: Transaction, server: str) -> None:
    """So that another server which takes its name inherits nothing."""
    for account in ACCOUNTS.scan(tx):
        for each in list(GRANTS.scan(tx, (account.id,))):
            if each.server == server:
                _end(tx, account.id, each.connection_id, server)


def _end(tx: Transaction, account_id: str, connection_id: str, server: str) -> bool:
    key = (account_id, connection_id, server)
    for permission in list(PERMISSIONS.scan(tx, key)):
        PERMISSIONS.delete(tx, (*key, permission.tool))
    approvals.drop_all(tx, *key)
    return GRANTS.delete(tx, key)
