"""The Quart-Trio app, with the gate in front of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import trio
from quart_trio import QuartTrio

from ..core.limits import REQUEST_BYTES
from ..service.gateway.calls import Gateway
from ..service.identity.sign_in import SignIns
from ..service.importing.uploaded import Imports
from ..service.mail.letters import Letters
from ..service.service import Service
from . import metrics
from .addresses import Addresses
from .dashboard import (
    activity,
    admin,
    approvals,
    connections,
    contacts,
    export,
    files,
    guides,
    home,
    live,
    memory,
    messages,
    settings,
)
from .exchange import Asgi
from .gate import Gate
from .mcp.endpoint import McpEndpoint
from .oauth import authorize, endpoints
from .pages import guards, health, join, login, oidc, recovery, rendering, sign_in_methods
from .pages.context import Site
from .rest.endpoint import RestEndpoint

_BLUEPRINTS = (
    guards.blueprint,
    rendering.blueprint,
    health.blueprint,
    metrics.blueprint,
    live.blueprint,
    export.blueprint,
    files.blueprint,
    authorize.blueprint,
    endpoints.blueprint,
    home.blueprint,
    *connections.BLUEPRINTS,
    guides.blueprint,
    settings.blueprint,
    *admin.BLUEPRINTS,
    approvals.blueprint,
    *messages.BLUEPRINTS,
    contacts.blueprint,
    *memory.BLUEPRINTS,
    activity.blueprint,
    login.blueprint,
    oidc.blueprint,
    join.blueprint,
    recovery.blueprint,
    sign_in_methods.blueprint,
)


@asynccontextmanager
async def open_app(service: Service) -> AsyncIterator[Gate]:
    pipeline, addresses = metrics.pipeline_for(service), Addresses(service.settings)
    letters, imports = Letters(service), Imports(service, pipeline)
    app = QuartTrio("ryvna", static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=REQUEST_BYTES)
    app.extensions["ryvna"] = Site(service, pipeline, addresses, SignIns(service), letters, imports)
    for blueprint in _BLUEPRINTS:
        app.register_blueprint(blueprint)

    mcp = McpEndpoint(pipeline, Gateway(service, pipeline))
    gate = Gate(addresses, mcp, RestEndpoint(service, pipeline), imports, cast(Asgi, app))
    async with mcp.running(), trio.open_nursery() as nursery:
        nursery.start_soon(gate.drop_stalled_requests)
        nursery.start_soon(letters.serve_requests)
        nursery.start_soon(imports.serve)
        yield gate
        nursery.cancel_scope.cancel()
