"""The Quart-Trio app, with the gate in front of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import trio
from quart_trio import QuartTrio

from ..core.limits import REQUEST_BYTES
from ..service.pipeline import Pipeline
from ..service.service import Service
from .addresses import Addresses
from .exchange import Asgi
from .gate import Gate
from .mcp.endpoint import McpEndpoint
from .pages import guards, health, rendering
from .pages.context import Site
from .rest.endpoint import RestEndpoint

_BLUEPRINTS = (
    guards.blueprint,
    rendering.blueprint,
    health.blueprint,
)


@asynccontextmanager
async def open_app(service: Service) -> AsyncIterator[Gate]:
    pipeline, addresses = Pipeline(service), Addresses(service.settings)
    app = QuartTrio("ryvna", static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=REQUEST_BYTES)
    app.extensions["ryvna"] = Site(service, pipeline, addresses)
    for blueprint in _BLUEPRINTS:
        app.register_blueprint(blueprint)

    mcp = McpEndpoint(pipeline)
    gate = Gate(addresses, mcp, RestEndpoint(service, pipeline), cast(Asgi, app))
    async with mcp.running(), trio.open_nursery() as nursery:
        nursery.start_soon(gate.drop_stalled_requests)
        yield gate
        nursery.cancel_scope.cancel()
