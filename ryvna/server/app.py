"""The Quart-Trio app, with the gate in front of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import quart
import trio
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException

from .. import __version__
from ..core.errors import Code, RyvnaError, not_found
from ..core.identity.records import ACCOUNTS
from ..core.limits import REQUEST_BYTES
from ..service.failures import as_refusal
from ..service.pipeline import Pipeline
from ..service.service import Service
from . import envelope
from .addresses import Addresses
from .exchange import Asgi
from .gate import Gate
from .mcp.endpoint import McpEndpoint
from .rest.endpoint import RestEndpoint


@asynccontextmanager
async def open_app(service: Service) -> AsyncIterator[Gate]:
    app = QuartTrio("ryvna", static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = REQUEST_BYTES

    @app.get("/healthz")
    async def health() -> quart.Response:
        with service.store.read() as tx:
            ACCOUNTS.first(tx)
        return _json(envelope.success({"status": "ok", "version": __version__}), 200)

    @app.errorhandler(Exception)
    async def refuse(error: Exception) -> quart.Response:
        refusal = _http_refusal(error) if isinstance(error, HTTPException) else as_refusal(error)
        return _json(envelope.failure(refusal), refusal.code.status)

    pipeline = Pipeline(service)
    mcp = McpEndpoint(pipeline)
    gate = Gate(Addresses(service.settings), mcp, RestEndpoint(service, pipeline), cast(Asgi, app))
    async with mcp.running(), trio.open_nursery() as nursery:
        nursery.start_soon(gate.drop_stalled_requests)
        yield gate
        nursery.cancel_scope.cancel()


def _http_refusal(error: HTTPException) -> RyvnaError:
    if error.code == 405:
        return RyvnaError(Code.METHOD_NOT_ALLOWED, "This path does not take that method.")
    return not_found("page", "The MCP endpoint is /api/mcp, and /api/v1/openapi.json describes the REST API.")


def _json(body: bytes, status: int) -> quart.Response:
    return quart.current_app.response_class(body, status, content_type="application/json")
