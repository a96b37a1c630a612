from typing import Any

from ..errors import Code, RyvnaError
from ..identity.records import Connection
from .arguments import Arguments
from .call import Call
from .idempotency import run_once
from .operation import Operation
from .paging import Page


def require_scope(connection: Connection, scope: str) -> None:
    if scope not in connection.scopes:
        raise RyvnaError(
            Code.INSUFFICIENT_SCOPE,
            f"This connection lacks the scope {scope}. Only its owner can give it more access.",
            {"required_scope": scope},
        )


def perform(operation: Operation, call: Call, args: Arguments) -> Any:
    """Run an operation in the call's transaction, once for each idempotency key."""
    if operation.guard:
        operation.guard(call, args)
    key = getattr(args, "idempotency_key", None)
    result = operation.run(call, args) if key is None else run_once(operation, call, args, key)
    if call.tx.damage and isinstance(result, Page):
        result.damaged = len(call.tx.damage)
    return operation.finish(call, result) if operation.finish else result
