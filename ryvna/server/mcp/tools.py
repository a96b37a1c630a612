"""Operations as MCP tools."""

from functools import cache
from importlib.resources import files
from typing import Any

from ...core.calls.operation import Operation
from ...core.catalog import OPERATIONS
from ...core.errors import Code
from ...service.failures import as_refusal
from ...service.pipeline import Caller, Pipeline
from .. import envelope
from ..schemas import arguments_schema

TOOLS = {f"ryvna_{name}": operation for name, operation in OPERATIONS.items()}
INSTRUCTIONS = files("ryvna_web").joinpath("instructions.md").read_text(encoding="utf-8")

# Errors state these well enough, and the list is in the model's context at every turn.
_NOT_WORTH_THEIR_BYTES = ("minLength", "pattern")


@cache
def tools_for(scopes: tuple[str, ...]) -> list[dict[str, Any]]:
    return [_describe(name, operation) for name, operation in TOOLS.items() if operation.scope in scopes]


def _describe(name: str, operation: Operation) -> dict[str, Any]:
    schema = arguments_schema(operation)
    schema["properties"] = {argument: _terse(s) for argument, s in schema["properties"].items()}
    return {
        "name": name,
        "description": operation.description,
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": operation.read_only,
            "destructiveHint": operation.destructive,
            "idempotentHint": operation.repeatable,
            "openWorldHint": False,
        },
    }


def _terse(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key not in _NOT_WORTH_THEIR_BYTES}
    return kept | {"items": _terse(kept["items"])} if "items" in kept else kept


async def call_tool(
    pipeline: Pipeline, caller: Caller, operation: Operation, arguments: dict[str, Any] | None
) -> tuple[bytes, bool]:
    """The envelope, and whether it is an error."""
    try:
        return envelope.success(await pipeline.call(caller, operation, arguments or {})), False
    except Exception as error:
        return as_tool_error(error), True


def as_tool_error(error: Exception) -> bytes:
    """The envelope. A credential that no longer works raises: that is HTTP's matter."""
    refusal = as_refusal(error)
    if refusal.code.status == 401 or refusal.code is Code.ACCOUNT_SUSPENDED:
        raise refusal
    return envelope.failure(refusal)
