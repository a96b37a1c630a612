"""Which receiver owns each connection's direct mailbox. Leases live in memory: a restart ends them all."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..errors import Code, RyvnaError
from ..identity.records import Connection
from ..ids import new_secret

DURATION = timedelta(seconds=60)
# Announced when a lease is taken, for the loop that expires them.
TOPIC = "leases"


@dataclass(frozen=True, slots=True)
class Lease:
    id: str
    generation: int
    heartbeat_at: datetime
    expires_at: datetime


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, Lease] = {}

    def current(self, connection: Connection, now: datetime) -> Lease | None:
        lease = self._held.get(connection.id)
        if lease and lease.expires_at > now and lease.generation == connection.generation:
            return lease
        return None

    def check(self, connection: Connection, now: datetime, lease_id: str | None) -> None:
        """Refuse a call unless it names the lease that is held, or names none while none is."""
        lease = self.current(connection, now)
        if lease_id == (lease.id if lease else None):
            return
        if lease_id is None:
            raise RyvnaError(
                Code.RECEIVER_LEASE_REQUIRED,
                "A receiver is listening for this connection. Pass its receiver_lease_id, use its tools, "
                "or wait until it stops.",
            )
        raise RyvnaError(
            Code.RECEIVER_LEASE_EXPIRED,
            "This lease has ended. Call connection_listen without receiver_lease_id for a new one.",
        )

    def hold(self, connection: Connection, now: datetime, lease_id: str | None) -> Lease:
        """Take the lease, or renew the one named."""
        if lease_id is None and (held := self.current(connection, now)):
            raise RyvnaError(
                Code.RECEIVER_BUSY,
                "Another receiver is listening for this connection. Stop it, or use another connection.",
                retry_after_seconds=math.ceil((held.expires_at - now).total_seconds()),
            )
        self.check(connection, now, lease_id)
        lease = Lease(lease_id or new_secret("lea_")[:28], connection.generation, now, now + DURATION)
        self._held[connection.id] = lease
        return lease

    def release(self, connection: Connection, now: datetime, lease_id: str | None) -> None:
        if self.current(connection, now):
            self.check(connection, now, lease_id)
            del self._held[connection.id]

    def expire(self, now: datetime) -> list[str]:
        """Drop the leases that have run out, and return their connections' ids."""
        ended = [connection_id for connection_id, lease in self._held.items() if lease.expires_at <= now]
        for connection_id in ended:
            del self._held[connection_id]
        return ended

    def next_expiry(self) -> datetime | None:
        return min((lease.expires_at for lease in self._held.values()), default=None)
