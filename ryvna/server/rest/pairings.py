from typing import Any

from ...core.errors import RyvnaError, invalid
from ...core.identity import pairing
from ...service.service import Service
from ...service.urls import MCP_PATH
from .. import envelope
from ..addresses import network_of
from ..exchange import JSON, Request, Response


class Pairings:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._wrong_guesses = service.throttle(20, 60)

    async def redeem(self, request: Request, sent: dict[str, Any]) -> Response:
        service, given = self._service, sent.get("pairing_secret")
        if not isinstance(given, str):
            raise invalid('Send {"pairing_secret": "RYVNA_PAIR_..."}.')
        secret = given.strip()
        try:
            with service.store.read() as tx:
                pairing.check(tx, service.clock(), secret)
        except RyvnaError:
            # Only failures count, and a right secret always works, so nobody can be locked out.
            self._wrong_guesses.count(network_of(request.client), service.clock())
            raise
        connection, api_key = await service.write(lambda tx, now: pairing.redeem(tx, now, secret))
        paired = {
            "api_key": api_key,
            "agent_id": connection.id,
            "expires_at": connection.expires_at,
            "mcp_url": request.origin + MCP_PATH,
        }
        return Response(200, envelope.success(paired), (*JSON, (b"cache-control", b"no-store")))
