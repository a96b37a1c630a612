"""The one HTTP client for URLs outside the server, guarded so that nobody can aim it at a private network."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2
import trio

from .. import __version__
from ..core.errors import Code, RyvnaError, invalid
from .settings import Settings

Resolver = Callable[[str], Awaitable[Sequence[str]]]

# For URLs that anyone can name. The operator's own never wait behind them.
GUARDED_AT_ONCE = 128
LOOK_UPS_AT_ONCE = 16
# How long an address may take to connect while there is another to try.
PATIENCE_SECONDS = 3

_HEADERS = {"user-agent": f"ryvna/{__version__}", "accept-encoding": "identity"}
_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Special ranges that `is_global` misses in some Python versions. 2002::/16 is 6to4, which wraps any IPv4 address.
_SPECIAL = [ip_network(each) for each in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")]


class Outbound:
    def __init__(
        self,
        settings: Settings,
        resolve: Resolver | None = None,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        self._settings = settings
        self._resolve = resolve or self._look_up
        self._given_transport = transport
        self._guarded = trio.CapacityLimiter(GUARDED_AT_ONCE)
        # A look-up cannot be cancelled, so slow ones must not use up the threads that files need.
        self._look_ups = trio.CapacityLimiter(LOOK_UPS_AT_ONCE)

    async def fetch(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        content: bytes | str | None = None,
        trusted: bool = False,
        max_bytes: int = 65536,
        seconds: float = 10,
    ) -> httpx2.Response:
        """The whole response, whatever its status. A redirect is returned, never followed.

        `trusted` is for a URL that the operator or an administrator set: it may be private or plain HTTP.
        """
        target, guarded = check_url(self._settings, url, trusted)
        request = httpx2.Request(method, target, headers=_HEADERS, content=content)
        request.headers.update(headers)
        try:
            with trio.fail_after(seconds):
                if not guarded:
                    return await self._exchange(request, max_bytes)
                async with self._guarded:
                    return await self._exchange_if_public(request, max_bytes)
        except trio.TooSlowError:
            raise _unavailable(target, "took too long to answer") from None
        except (httpx2.HTTPError, OSError) as error:
            # A library's own words may quote the request.
            reason = "could not be reached, or did not answer in HTTP"
            if _is_about_certificate(error):
                reason = "has a certificate that could not be verified"
            raise _unavailable(target, reason) from None

    async def _exchange_if_public(self, request: httpx2.Request, max_bytes: int) -> httpx2.Response:
        target, name = request.url, request.url.raw_host.decode()
        try:
            addresses = [ip_address(name)]
        except ValueError:
            addresses = [ip_address(each) for each in await self._resolve(name)]
        if not addresses:
            raise _unavailable(target, "has no address")
        if not all(map(_is_public, addresses)):
            raise _not_allowed(target, "has an address that is not public")

        async def exchange(address: IPv4Address | IPv6Address, patience: float | None) -> httpx2.Response:
            # Connecting by name would look it up again, and the second answer could be a private one.
            pinned = httpx2.Request(
                request.method,
                target.copy_with(host=str(address)),
                headers=request.headers,
                stream=request.stream,
                extensions={"sni_hostname": name, "timeout": {"connect": patience}},
            )
            return await self._exchange(request, max_bytes, pinned)

        for address in addresses[:-1]:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await exchange(address, PATIENCE_SECONDS)
        return await exchange(addresses[-1], None)

    async def _exchange(
        self, request: httpx2.Request, max_bytes: int, pinned: httpx2.Request | None = None
    ) -> httpx2.Response:
        body = bytearray()
        async with aclosing(await self._transport.handle_async_request(pinned or request)) as response:
            # None was asked for, and a few compressed bytes can unpack to any number.
            if response.headers.get("content-encoding", "").lower() not in ("", "identity"):
                raise _unavailable(request.url, "sent a compressed answer unasked")
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > max_bytes:
                    raise _unavailable(request.url, f"sent more than {max_bytes} bytes")
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )

    @cached_property
    def _transport(self) -> httpx2.AsyncBaseTransport:
        """A bare transport knows no proxy variable, cookie or redirect."""
        # A kept connection is found again by address, and would serve a name that it was never verified for.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        return self._given_transport or httpx2.AsyncHTTPTransport(limits=limits)

    async def _look_up(self, name: str) -> list[str]:
        found = await trio.to_thread.run_sync(
            lambda: socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM),
            abandon_on_cancel=True,
            limiter=self._look_ups,
        )
        return [str(each[4][0]) for each in found]


def check_url(settings: Settings, url: str, trusted: bool) -> tuple[httpx2.URL, bool]:
    """What can be told without a look-up. Returns the URL, and whether its addresses must be public."""
    target = _parsed(url)
    if trusted or target.host.removesuffix(".") in (
        host.removesuffix(".") for host in settings.private_hosts
    ):
        return target, False
    if target.scheme != "https":
        raise _not_allowed(target, "would be reached without HTTPS")
    return target, True


def _parsed(url: str) -> httpx2.URL:
    try:
        target = httpx2.URL(url)
        well_formed = (
            target.scheme in ("http", "https")
            and target.host
            and (target.port is None or 0 < target.port < 65536)
        )
    except (httpx2.InvalidURL, ValueError):
        well_formed = False
    if not well_formed:
        raise invalid("That is not a URL such as https://example.org/path.")
    if target.userinfo:
        raise invalid("A URL to fetch cannot hold a user name or password.")
    return target


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:
        return _is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


def _is_about_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _not_allowed(target: httpx2.URL, reason: str) -> RyvnaError:
    return invalid(f"{target.host} {reason}. Only the operator can allow that, in RYVNA_PRIVATE_HOSTS.")


def _unavailable(target: httpx2.URL, reason: str) -> RyvnaError:
    return RyvnaError(Code.UPSTREAM_UNAVAILABLE, f"{target.host} {reason}.")
