"""The connections of one account, as its assistants see and address them."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from ..calls.arguments import Arguments
from ..calls.call import Call
from ..calls.operation import operation
from ..calls.paging import fit
from ..errors import Code, RyvnaError, not_found
from ..identity import connections
from ..identity.records import CONNECTIONS, Actor, Connection, ResponsePolicy
from ..text import folded

Address = Annotated[
    str, Meta(min_length=1, max_length=1000, description="Connection id, @alias or exact label")
]


class Party(msgspec.Struct, frozen=True):
    connection_id: str
    label: str
    alias: str | None


def party(connection: Connection) -> Party:
    return Party(connection.id, connection.label, connection.alias)


def resolve(actor: Actor, address: str) -> Connection:
    """The one connection that an address names, in whatever state. Nothing is matched loosely."""
    tx, account_id, address = actor.tx, actor.account.id, address.strip()
    if address.startswith("@"):
        if connection_id := connections.ALIASES.get(tx, (account_id, address[1:].lower())):
            return CONNECTIONS.require(tx, (account_id, connection_id))
        raise _no_such_connection()
    if by_id := CONNECTIONS.get(tx, (account_id, address)):
        return by_id
    ids = connections.BY_LABEL.of(tx, account_id).get(folded(address), ())
    matches = [CONNECTIONS.require(tx, (account_id, each)) for each in ids]
    active = [match for match in matches if match.state(actor.now) == "active"]
    if len(active) > 1:
        raise RyvnaError(
            Code.AMBIGUOUS_RECIPIENT,
            "Several connections have that label. Use the id of one, and ask the user if unsure which.",
            {"candidates": [party(match) for match in active]},
        )
    if not matches:
        raise _no_such_connection()
    return (active or matches)[0]


def unavailable() -> RyvnaError:
    return RyvnaError(
        Code.RECIPIENT_UNAVAILABLE,
        "That connection is revoked, expired or lacks a message scope. connections_list shows the others.",
    )


def _no_such_connection() -> RyvnaError:
    return not_found("connection", "Use an id, an @alias or an exact label from connections_list.")


class Receiver(msgspec.Struct, gc=False):
    online: bool
    last_heartbeat_at: datetime | None


class Listed(msgspec.Struct, gc=False):
    connection_id: str
    label: str
    alias: str | None
    is_self: bool
    can_receive: bool
    response_policy: ResponsePolicy
    receiver: Receiver


class Directory(msgspec.Struct):
    connections: list[Listed]


class ListArguments(Arguments, frozen=True):
    name: Address | None = None


@operation("GET /connections", "messages:read")
def connections_list(call: Call, args: ListArguments) -> Directory:
    """List the user's own assistants, and which are listening now. @owner is the user. With name, find one."""
    found = [resolve(call, args.name)] if args.name else connections.of_account(call.tx, call.account.id)
    listed = [_listed(call, connection) for connection in found if connection.state(call.now) == "active"]
    if not listed:
        raise unavailable()
    if not fit(call, listed):
        # Everyone is listed, so what gives way is the policies' text. A lookup by name still has it.
        for other in listed:
            if not other.is_self:
                other.response_policy = ResponsePolicy(other.response_policy.mode, "")
    return Directory(listed)


def _listed(call: Call, connection: Connection) -> Listed:
    lease = call.runtime.leases.current(connection, call.now)
    return Listed(
        connection.id,
        connection.label,
        connection.alias,
        connection.id == call.connection.id,
        connection.can_receive(call.now),
        connection.response_policy,
        Receiver(lease is not None, lease.heartbeat_at if lease else None),
    )
