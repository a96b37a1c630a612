"""An operation is declared once. Its MCP tool, REST route, OpenAPI entry and reference all come from here."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import msgspec

from .arguments import Arguments, Signature
from .call import Call, Runtime

A = TypeVar("A", bound=Arguments)
R = TypeVar("R", bound=msgspec.Struct)
WarmUp = Callable[[Runtime, Any], Callable[[], object] | None]


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    description: str
    method: str
    path: str
    scope: str
    signature: Signature
    result_type: type[msgspec.Struct]
    run: Callable[[Call, Any], Any]
    stores: bool
    destructive: bool
    repeatable: bool
    guard: Callable[[Call, Any], None] | None
    on_replay: Callable[[Call, Any], Any] | None
    finish: Callable[[Call, Any], Any] | None
    waits_if: Callable[[Any, Any], bool] | None
    slow_if: Callable[[Call, Any], bool] | None
    warm_up: WarmUp | None

    @property
    def read_only(self) -> bool:
        return self.method == "GET"


DECLARED: dict[str, Operation] = {}


def operation(
    route: str,
    scope: str,
    *,
    stores: bool = True,
    destructive: bool = False,
    repeatable: bool = False,
    guard: Callable[[Call, Any], None] | None = None,
    on_replay: Callable[[Call, Any], Any] | None = None,
    finish: Callable[[Call, Any], Any] | None = None,
    waits_if: Callable[[Any, Any], bool] | None = None,
    slow_if: Callable[[Call, Any], bool] | None = None,
    warm_up: WarmUp | None = None,
) -> Callable[[Callable[[Call, A], R]], Callable[[Call, A], R]]:
    """Declare `function(call, args) -> result`, named as the function is and described by its docstring.

    stores: it needs a write transaction. Never true of a GET.
    destructive: it takes something away, and so also works in a full account.
    repeatable: a second call with the same arguments changes nothing more.
    guard: a check that a retry must pass too, before its first result is replayed.
    on_replay: brings a replayed result up to date.
    finish: adds to every result what must not be recorded with it.
    waits_if: given the arguments and a result, whether the call holds on for up to its `wait_seconds`.
    slow_if: whether this read may take more than a few milliseconds, and so runs in a thread.
    warm_up: gives work that needs no transaction, to be done first in a thread so that the call finds it cached.
    """
    method, path = route.split()

    def declare(function: Callable[[Call, A], R]) -> Callable[[Call, A], R]:
        hints = get_type_hints(function)
        DECLARED[function.__name__] = Operation(
            name=function.__name__,
            description=" ".join((inspect.getdoc(function) or "").split()),
            method=method,
            path=path,
            scope=scope,
            signature=Signature(hints["args"]),
            result_type=hints["return"],
            run=function,
            stores=stores and method != "GET",
            destructive=destructive,
            repeatable=repeatable or method == "GET",
            guard=guard,
            on_replay=on_replay,
            finish=finish,
            waits_if=waits_if,
            slow_if=slow_if,
            warm_up=warm_up,
        )
        return function

    return declare
