"""A retry with the same key gets the first result again. It is recorded in the change's own transaction."""

from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import blake2s
from typing import Any

import msgspec

from ryvna_storage import Record, Table, Transaction

from .. import quotas
from ..errors import Code, RyvnaError
from ..expiry import Expiry
from ..ids import digest
from ..schema import SCHEMA
from .arguments import Arguments
from .call import Call
from .operation import Operation

RETENTION = timedelta(days=30)
# A receiver that restarts retries under a new lease.
_NOT_COMPARED = ("idempotency_key", "receiver_lease_id")


class Mutation(Record, frozen=True):
    account_id: str
    fingerprint: bytes
    result: bytes
    expires_at: datetime


MUTATIONS: Table[tuple[str], Mutation] = SCHEMA.table("mutations", Mutation)


def run_once(operation: Operation, call: Call, args: Arguments, key: str) -> Any:
    name = digest(f"{call.connection.id} {key}")
    fingerprint = _fingerprint(operation, args)
    earlier = MUTATIONS.get(call.tx, (name,))
    if earlier and earlier.expires_at > call.now:
        return _replay(operation, call, earlier, fingerprint)
    result = operation.run(call, args)
    if earlier is None:
        usage = quotas.adjust(call.tx, call.account.id, mutations=1)
        if not operation.destructive:
            quotas.require_within(call.account, "mutations", usage.mutations)
    _remember(call, name, fingerprint, msgspec.msgpack.encode(result))
    return result


def make_once(call: Call, key: str, make: Callable[[], str]) -> str:
    """For what the owner makes outside any operation: the id that `make` gave when the key first came."""
    name = digest(f"{call.account.id} {key}")
    if earlier := MUTATIONS.get(call.tx, (name,)):
        return earlier.result.decode()
    made = make()
    # Not charged, so that a full account can still replace a lost key.
    quotas.adjust(call.tx, call.account.id, mutations=1)
    _remember(call, name, b"", made.encode())
    return made


def _remember(call: Call, name: str, fingerprint: bytes, result: bytes) -> None:
    mutation = Mutation(call.account.id, fingerprint, result, call.now + RETENTION)
    MUTATIONS.put(call.tx, (name,), mutation)
    _EXPIRY.schedule(call.tx, mutation.expires_at, name)


def _replay(operation: Operation, call: Call, earlier: Mutation, fingerprint: bytes) -> Any:
    if earlier.fingerprint != fingerprint:
        raise RyvnaError(
            Code.IDEMPOTENCY_CONFLICT,
            "This idempotency_key was already used for a different call. Use a new key for a new change.",
        )
    first = msgspec.msgpack.decode(earlier.result, type=operation.result_type)
    result = msgspec.structs.replace(first, replayed=True)
    return operation.on_replay(call, result) if operation.on_replay else result


def _fingerprint(operation: Operation, args: Arguments) -> bytes:
    # Absent arguments are left out, so that adding an optional one keeps old records valid.
    given = {
        name: value
        for name, value in msgspec.structs.asdict(args).items()
        if value is not None and name not in _NOT_COMPARED
    }
    return blake2s(msgspec.msgpack.encode((operation.name, given), order="sorted"), digest_size=16).digest()


def _forget(tx: Transaction, now: datetime, name: str) -> None:
    mutation = MUTATIONS.get(tx, (name,))
    if mutation and mutation.expires_at <= now:
        MUTATIONS.delete(tx, (name,))
        quotas.adjust(tx, mutation.account_id, mutations=-1)


_EXPIRY = Expiry("mutation", _forget)
