"""The one path of every call: authenticate, rate limit, scope, decode, run."""

import os
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

import msgspec
import trio

from ryvna_storage import Transaction

from ..core import activity
from ..core.calls.arguments import Arguments
from ..core.calls.call import Call, Door
from ..core.calls.operation import Operation
from ..core.calls.perform import perform, require_scope
from ..core.errors import Code, RyvnaError
from ..core.identity import credentials
from ..core.identity.credentials import Holder
from ..core.identity.records import Connection
from ..core.ids import digest
from ..core.limits import WAITING_CALLS
from . import seats
from .service import Service
from .throttle import Throttle, too_many

T = TypeVar("T")

# Slow reads share the interpreter with the event loop, so more threads would only starve it.
SLOW_READERS = 2
# The model runs without the interpreter, so it can have every core.
WARMING_AT_ONCE = min(os.cpu_count() or 1, 8)


class Caller(msgspec.Struct):
    # The digest of its secret.
    credential: str
    connection: Connection
    door: Door
    # Returns when the client has gone away.
    hangup: Callable[[], Awaitable[None]]


class Pipeline:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._throttle = Throttle(service.settings.rate_limit, 60)
        self._waiting: Counter[str] = Counter()
        self._slow_readers = trio.CapacityLimiter(SLOW_READERS)
        self._warming = trio.CapacityLimiter(WARMING_AT_ONCE)
        # Who holds each credential, for as long as the store stays as it was in that snapshot.
        self._snapshot = 0
        self._holders: dict[str, Holder] = {}

    def authenticate(self, secret: str | None, door: Door, hangup: Callable[[], Awaitable[None]]) -> Caller:
        if not secret:
            raise RyvnaError(
                Code.AUTH_REQUIRED, "Send a credential in the header `Authorization: Bearer ...`."
            )
        credential, now = digest(secret), self._service.clock()
        with self._service.store.read() as tx:
            holder = self._holder(tx, credential)
        credentials.require_bearer(holder.credential, self._service.settings.public_url)
        credentials.admit(holder, now)
        seats.claim(holder.account.id)
        if holder.connection.id not in self._service.last_used:
            self._service.wakeups.announce([activity.topic(holder.account.id)])
        self._service.last_used[holder.connection.id] = now
        return Caller(credential, holder.connection, door, hangup)

    def signed_in(self, cookie: str, door: Door, hangup: Callable[[], Awaitable[None]]) -> Caller:
        credential = digest(cookie)
        with self._service.store.read() as tx:
            holder = self._holder(tx, credential)
        if holder.credential.kind != "browser":
            raise RyvnaError(Code.AUTH_REQUIRED, "Sign in first.")
        credentials.admit(holder, self._service.clock())
        seats.claim(holder.account.id)
        return Caller(credential, holder.connection, door, hangup)

    async def call(self, caller: Caller, operation: Operation, sent: Mapping[str, Any]) -> Any:
        service = self._service
        self.count(caller.connection.id)
        require_scope(caller.connection, operation.scope)
        args = operation.signature.decode(sent)
        if operation.stores:
            return await self.write(caller, lambda call: perform(operation, call, args))
        if operation.waits_if and (seconds := getattr(args, "wait_seconds", 0)):
            return await self._wait(caller, operation, args, seconds)
        if operation.warm_up and (work := operation.warm_up(service.runtime, args)):
            await trio.to_thread.run_sync(work, limiter=self._warming)
        with service.store.read().tolerate_damage() as tx:
            call = self._admit(caller, tx, self._holder(tx, caller.credential))
            slow = operation.slow_if and operation.slow_if(call, args)
            result = None if slow else perform(operation, call, args)
        if slow:
            return await self.slowly(self._read, caller, operation, args)
        if tx.topics:
            service.wakeups.announce(tx.topics)
        return result

    async def slowly(self, work: Callable[..., T], *args: object) -> T:
        """Do what would hold up the event loop, in one of a few threads."""
        return await trio.to_thread.run_sync(work, *args, limiter=self._slow_readers)

    def count(self, connection_id: str) -> None:
        self._throttle.count(connection_id, self._service.clock())

    def read(self, caller: Caller, look: Callable[[Call], T]) -> T:
        """Look at the store as the caller, from any thread."""
        with self._service.store.read().tolerate_damage() as tx:
            return self._as(caller, look, tx)

    async def write(self, caller: Caller, change: Callable[[Call], T]) -> T:
        return await self._service.writer.write(partial(self._as, caller, change))

    async def hold(self, caller: Caller, until: datetime, unchanged: Callable[[], bool]) -> bool:
        """Ask again whenever something happens to the connection or its account. True if the answer changed.

        It gives up at the deadline, when the client hangs up, and when the server stops.
        """
        service, connection = self._service, caller.connection
        longest = (until - service.clock()).total_seconds()
        self._waiting[connection.id] += 1
        try:
            outcome = "announced"
            while unchanged():
                if outcome != "announced" or service.closing:
                    return False
                if self._waiting[connection.id] > WAITING_CALLS and service.settings.rate_limit:
                    raise too_many(f"This connection already has {WAITING_CALLS} calls waiting.", 1)
                left = min((until - service.clock()).total_seconds(), longest)
                outcome = await service.wakeups.wait(
                    (connection.id, connection.account_id), left, caller.hangup
                )
            return outcome != "returned"
        finally:
            self._waiting[connection.id] -= 1

    async def _wait(self, caller: Caller, operation: Operation, args: Arguments, seconds: int) -> Any:
        result = None

        def still_empty() -> bool:
            nonlocal result
            result = self._read(caller, operation, args)
            return bool(operation.waits_if and operation.waits_if(args, result))

        await self.hold(caller, self._service.clock() + timedelta(seconds=seconds), still_empty)
        return result

    def _read(self, caller: Caller, operation: Operation, args: Arguments) -> Any:
        return self.read(caller, lambda call: perform(operation, call, args))

    def _as(self, caller: Caller, act: Callable[[Call], T], tx: Transaction) -> T:
        return act(self._admit(caller, tx, credentials.look_up(tx, caller.credential)))

    def _admit(self, caller: Caller, tx: Transaction, holder: Holder) -> Call:
        """Check the credential again in the transaction that acts, so that revoking takes effect at once."""
        now = self._service.clock()
        credentials.admit(holder, now)
        return Call(
            tx, now, holder.account, holder.connection, self._service.runtime, caller.door, holder.credential
        )

    def _holder(self, tx: Transaction, credential: str) -> Holder:
        """Only for reads on the event loop."""
        if self._snapshot != tx.snapshot:
            self._snapshot, self._holders = tx.snapshot, {}
        if credential not in self._holders:
            self._holders[credential] = credentials.look_up(tx, credential)
        return self._holders[credential]
