"""A connection as its owner sees it: its record, and what the running server knows besides."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from ....core.calls.call import Call
from ....core.errors import not_found
from ....core.identity import connections, scopes
from ....core.identity.records import Connection
from ....core.messages import mailbox
from ....core.text import folded
from ...pages.context import site


@dataclass(frozen=True)
class Card:
    connection: Connection
    state: str
    can_receive: bool
    listening: bool
    last_used: datetime | None
    direct_mail: int
    contact_mail: int

    @property
    def access(self) -> str:
        names = {scopes.FULL_ACCESS: "Full access", scopes.READ_ONLY: "Read only"}
        return names.get(self.connection.scopes, "Limited access")


def card(owner: Call, connection: Connection) -> Card:
    tx, key = owner.tx, connection.id
    # One that cannot acknowledge has no place of its own in the contact inbox.
    keeps_place = "messages:write" in connection.scopes and not connection.revoked_at
    return Card(
        connection,
        connection.state(owner.now),
        connection.can_receive(owner.now),
        owner.runtime.leases.current(connection, owner.now) is not None,
        site().service.last_used.get(key) or connections.LAST_USED.get(tx, (key,)),
        mailbox.pending(tx, key, key),
        mailbox.pending(tx, owner.account.id, key) if keeps_place else 0,
    )


def assistants(owner: Call) -> list[Connection]:
    """Every connection but @owner, newest first."""
    found = connections.of_account(owner.tx, owner.account.id)
    return [each for each in found if each.id != owner.connection.id][::-1]


def card_of(owner: Call, connection_id: str) -> Card:
    for each in assistants(owner):
        if each.id == connection_id:
            return card(owner, each)
    raise not_found("connection", "Yours are listed under Connections.")


def namesakes(owner: Call) -> list[list[Connection]]:
    """Groups that another assistant could not tell apart by label."""
    by_label = defaultdict(list)
    for each in assistants(owner):
        if each.state(owner.now) == "active":
            by_label[folded(each.label)].append(each)
    return [group for group in by_label.values() if len(group) > 1]
