"""What a connection can learn about itself."""

import msgspec
from msgspec.structs import asdict

from ..calls.arguments import Arguments
from ..calls.call import Call
from ..calls.operation import operation
from ..contacts.reading import position
from ..limits import AllLimits
from ..messages import mailbox
from ..quotas import Usage, usage_of
from .connections import count_active
from .records import ResponsePolicy


class AccountInfo(msgspec.Struct):
    account_id: str
    handle: str
    display_name: str


class ConnectionInfo(msgspec.Struct):
    connection_id: str
    label: str
    alias: str | None
    scopes: tuple[str, ...]
    response_policy: ResponsePolicy


class Pending(msgspec.Struct):
    direct: int
    contact: int


class AllUsage(Usage):
    connections: int = 0


class Profile(msgspec.Struct):
    account: AccountInfo
    connection: ConnectionInfo
    pending: Pending
    usage: AllUsage
    limits: AllLimits


@operation("GET /account", "profile:read")
def account_get(call: Call, args: Arguments) -> Profile:
    """Who you are here: the account, your connection and scopes, how much mail is waiting, usage and limits."""
    account, me = call.account, call.connection
    return Profile(
        AccountInfo(account.id, account.handle, account.display_name),
        ConnectionInfo(me.id, me.label, me.alias, me.scopes, me.response_policy),
        Pending(mailbox.pending(call.tx, me.id, me.id), mailbox.beyond(call.tx, account.id, position(call))),
        AllUsage(**asdict(usage_of(call.tx, account.id)), connections=count_active(call)),
        AllLimits(**asdict(account.limits), calls_per_minute=call.runtime.calls_per_minute),
    )
