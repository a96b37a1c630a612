"""Taking the receiver lease, and holding calls to it."""

from datetime import datetime
from typing import Annotated, Protocol

import msgspec
from msgspec import Meta

from ..calls.arguments import Arguments
from ..calls.call import Call
from ..calls.operation import operation
from . import leases

LeaseId = Annotated[str, Meta(min_length=1, description="Only if you hold the lease")]


class Leased(Protocol):
    @property
    def receiver_lease_id(self) -> str | None: ...


def require_lease(call: Call, args: Leased) -> None:
    call.runtime.leases.check(call.connection, call.now, args.receiver_lease_id)


class ListenArguments(Arguments, frozen=True):
    receiver_lease_id: LeaseId | None = None
    release: bool = False


class Listening(msgspec.Struct):
    receiver_lease_id: str | None
    expires_at: datetime | None


@operation("POST /direct/listen", "messages:write", stores=False)
def connection_listen(call: Call, args: ListenArguments) -> Listening:
    """For background receivers, not chats: take, renew or release the 60-second lease on your direct inbox.
    While it is held, direct inbox, ack and send calls need its id."""
    # Calls that are waiting under another lease, or none, are told now.
    call.tx.announce(call.connection.id)
    if args.release:
        call.runtime.leases.release(call.connection, call.now, args.receiver_lease_id)
        return Listening(None, None)
    lease = call.runtime.leases.hold(call.connection, call.now, args.receiver_lease_id)
    call.tx.announce(leases.TOPIC)
    return Listening(lease.id, lease.expires_at)
