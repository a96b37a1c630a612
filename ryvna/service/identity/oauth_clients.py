"""Finding an OAuth client: in the settings, in the store, or in the metadata document that its id names."""

from datetime import datetime, timedelta

import httpx2
from werkzeug.http import parse_age, parse_cache_control_header, parse_date

from ryvna_storage import Transaction

from ...core.errors import Code, RyvnaError
from ...core.ids import digest
from ...core.oauth import clients
from ...core.oauth.clients import Client
from ..service import Service

DOCUMENT_BYTES = 16_384
MOST_CACHED = 64
# For a document whose headers do not say, and for one that asks for too long.
USUAL_FRESHNESS = timedelta(minutes=5)
LONGEST_FRESHNESS = timedelta(days=1)


class OAuthClients:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._listed = {
            each.client_id: Client(
                each.client_id,
                "operator",
                each.client_name,
                tuple(each.redirect_uris),
                each.client_secret and digest(each.client_secret),
            )
            for each in service.settings.oauth.clients
        }
        self._cached: dict[str, tuple[Client, datetime]] = {}
        self._fetches = service.throttle(20, 60)

    def known(self, tx: Transaction, now: datetime, client_id: str) -> Client | None:
        """A client with a document is known as it was at the last consent."""
        return self._listed.get(client_id) or clients.find(
            tx, self._service.runtime.signing_key, now, client_id
        )

    def names_document(self, client_id: str) -> bool:
        return client_id not in self._listed and clients.is_document_url(client_id)

    async def from_document(self, url: str, account_id: str) -> Client:
        """Only ever for a signed-in person, so that no stranger can make this server fetch anything."""
        service = self._service
        if not service.settings.oauth_client_documents:
            raise RyvnaError(
                Code.INVALID_ARGUMENT,
                "This server does not fetch client metadata documents. Sign out in the client, as with `claude mcp "
                f"logout ryvna`, and try again, so that it registers. Or the operator can pre-register {url}.",
            )
        if (cached := self._cached.get(url)) and cached[1] > service.clock():
            return cached[0]
        self._fetches.count(account_id, service.clock())
        try:
            response = await service.outbound.fetch(
                "GET", url, headers={"Accept": "application/json"}, max_bytes=DOCUMENT_BYTES
            )
        except RyvnaError as error:
            raise _unavailable(url, error.message) from None
        if response.status_code != 200:
            raise _unavailable(url, f"It answered with the status {response.status_code}.")
        client, now = clients.from_document(url, response.content), service.clock()
        self._cached.pop(url, None)
        self._cached[url] = client, now + _freshness(response.headers, now)
        if len(self._cached) > MOST_CACHED:
            del self._cached[next(iter(self._cached))]
        return client


def _freshness(headers: httpx2.Headers, now: datetime) -> timedelta:
    control = parse_cache_control_header(headers.get("cache-control"))
    if control.no_store or control.no_cache:
        return timedelta()
    seconds = USUAL_FRESHNESS.total_seconds()
    if control.max_age is not None:
        seconds = control.max_age
    elif "expires" in headers:
        sent = parse_date(headers.get("date")) or now
        seconds = ((parse_date(headers["expires"]) or sent) - sent).total_seconds()
    age = parse_age(headers.get("age")) or timedelta()
    return timedelta(
        seconds=min(max(seconds - age // timedelta(seconds=1), 0), LONGEST_FRESHNESS.total_seconds())
    )


def _unavailable(url: str, why: str) -> RyvnaError:
    return RyvnaError(
        Code.UPSTREAM_UNAVAILABLE,
        f"The client's description at {url} could not be fetched. {why} If this server has no internet "
        "access, set RYVNA_OAUTH_CLIENT_DOCUMENTS=off, and clients will register with it instead.",
    )
