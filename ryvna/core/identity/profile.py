"""What a connection can learn about itself."""

import msgspec

from ..calls.arguments import Arguments
from ..calls.call import Call
from ..calls.operation import operation
from ..messages import mailbox
from ..quotas import Usage, usage_of
from .records import Limits, ResponsePolicy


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


class Profile(msgspec.Struct):
    account: AccountInfo
    connection: ConnectionInfo
    pending: Pending
    usage: Usage
    limits: Limits


@operation("GET /account", "profile:read")
def account_get(call: Call, args: Arguments) -> Profile:
    """Who you are here: the account, your connection and scopes, how much mail is waiting, usage and limits."""
    account, me = call.account, call.connection
    return Profile(
        AccountInfo(account.id, account.handle, account.display_name),
        ConnectionInfo(me.id, me.label, me.alias, me.scopes, me.response_policy),
        Pending(mailbox.pending(call.tx, me.id, me.id), mailbox.pending(call.tx, account.id, me.id)),
        usage_of(call.tx, account.id),
        account.limits,
    )
