from contextlib import AbstractAsyncContextManager

import msgspec
import trio

from ...core.calls.call import Door
from ...core.limits import LONGEST_WAIT_SECONDS
from ...service.gateway.calls import Gateway
from ...service.pipeline import Caller, Pipeline
from ..exchange import Request, Response
from .sdk import Sdk
from .shortcut import Shortcut

# About 3,000 tokens, which is under every known client's cap on a result.
PAGE_BYTES = 12_000
LARGEST_BATCH = 32


class McpEndpoint:
    def __init__(self, pipeline: Pipeline, gateway: Gateway) -> None:
        self._pipeline = pipeline
        self._sdk = Sdk(pipeline, gateway)
        self._shortcut = Shortcut(pipeline, gateway, self._sdk.server)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._sdk.manager.run()

    async def answer(self, request: Request) -> Response:
        caller = self._pipeline.authenticate(request.bearer, Door(request.origin, PAGE_BYTES), request.hangup)
        body = await request.json_body()
        if request.scope["method"] != "POST":
            return await self._sdk.answer(request, caller, body)
        if response := await self._shortcut.answer(request, caller, body):
            return response
        if batch := _as_batch(request, body):
            return await self._answer_batch(request, caller, batch)
        return await self._sdk.answer(request, caller, body)

    async def _answer_batch(self, request: Request, caller: Caller, batch: list[msgspec.Raw]) -> Response:
        answers, deadline = [], trio.current_time() + LONGEST_WAIT_SECONDS

        async def hangup() -> None:
            """The calls run in turn, and share the time that one may wait."""
            with trio.move_on_at(deadline):
                await request.hangup()

        caller.hangup = hangup
        for message in batch:
            response = await self._sdk.answer(request, caller, bytes(message))
            if response.status != 202:
                if not response.body.startswith(b"{") or response.status in (406, 415):
                    return response  # The fault is in the headers, so it is every message's.
                answers.append(response.body)
        return Response(200, b"[%b]" % b",".join(answers)) if answers else Response(202, b"", ())


def _as_batch(request: Request, body: bytes) -> list[msgspec.Raw] | None:
    """Revision 2025-03-26 alone has batches, and the SDK does not take them."""
    if request.header(b"mcp-protocol-version") not in ("", "2025-03-26"):
        return None
    try:
        batch = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    return batch if len(batch) <= LARGEST_BATCH else None
