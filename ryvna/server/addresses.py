"""Which names the server answers to, and which URL its links use.

A page on another site can point its own name at this machine and then read the answers (DNS rebinding), so
an unknown Host is refused. An IP literal cannot be rebound, so it is always allowed.
"""

import ipaddress
import re
import socket
from functools import lru_cache
from urllib.parse import urlsplit

from ..core.errors import Code, RyvnaError
from ..service.settings import Settings
from ..service.urls import MCP_PATH
from .exchange import Request

_HOST = re.compile(r"(?P<name>[a-z0-9._-]+|\[[0-9a-f]*:[0-9a-f:.]+\])(:[0-9]{1,5})?")


class Addresses:
    def __init__(self, settings: Settings) -> None:
        self._public_url = settings.public_url
        self._public = urlsplit(settings.public_url)
        self._chosen = set(settings.allowed_hosts)
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        self._names = {"localhost", machine, short, f"{short}.local", self._public.hostname, *self._chosen}
        self._retired = {
            retired.netloc
            for retired in map(urlsplit, settings.retired_urls)
            # A proxy's requests for the public URL may carry a loopback Host.
            if not (self._public.scheme == "https" and is_loopback(retired.hostname or ""))
        } - {self._public.netloc}
        self._proxies = [ipaddress.ip_network(network) for network in settings.trusted_proxies]
        self._origin_for = lru_cache(maxsize=64)(self._find_origin)

    def locate(self, request: Request) -> None:
        """Work out the host that a request asked for, the origin for its links, and whom it is from."""
        scheme, host = request.scope["scheme"], request.header(b"host")
        client = (request.scope.get("client") or ("",))[0]
        if self._proxies and self._is_proxy(client):
            scheme = {"http": "http", "https": "https"}.get(request.listed(b"x-forwarded-proto")[-1], scheme)
            host = request.listed(b"x-forwarded-host")[-1] or host
            # Each proxy adds whom it heard from. Only what a trusted one added can be believed.
            hops = request.listed(b"x-forwarded-for")
            while hops and self._is_proxy(client):
                client = hops.pop() or client
        request.host, request.client, request.origin = host, client, self._origin_for(scheme, host)

    def _is_proxy(self, client: str) -> bool:
        address = as_address(client)
        return address is not None and any(address in network for network in self._proxies)

    def oauth_issuer(self, origin: str) -> str | None:
        """The issuer for requests to `origin`, or None if tokens would cross a network in the clear."""
        issuer = self._public_url or origin
        secure = issuer.startswith("https:") or is_loopback(urlsplit(issuer).hostname or "")
        return issuer if secure and issuer == origin else None

    def _find_origin(self, scheme: str, host: str) -> str:
        if host.lower().removesuffix(":443").removesuffix(":80") in self._retired:
            mcp_url = self._public_url + MCP_PATH
            raise RyvnaError(
                Code.ENDPOINT_MOVED,
                f"This server has moved to {self._public_url}. Connect to {mcp_url} instead.",
                {"mcp_url": mcp_url},
            )
        match = _HOST.fullmatch(host.lower())
        name = match["name"].strip("[]").removesuffix(".") if match else ""
        if name not in self._names and as_address(name) is None:
            raise RyvnaError(
                Code.HOST_NOT_ALLOWED,
                "This server does not answer to that host name. Add it to RYVNA_ALLOWED_HOSTS, "
                "or set RYVNA_PUBLIC_URL.",
            )
        # A proxy in front either keeps the public name or puts a loopback one in its place.
        if self._public.scheme == "https" and (name == self._public.hostname or is_loopback(name)):
            return self._public_url
        return f"{scheme}://{host.lower()}"

    def check_page_origin(self, page_origin: str, host: str) -> None:
        """Refuse a request that a page of another site made."""
        page_origin = page_origin.lower()
        page_host = page_origin.partition("://")[2]
        match = _HOST.fullmatch(page_host)
        if not (
            match
            and (
                page_host == host.lower() or page_origin == self._public_url or match["name"] in self._chosen
            )
        ):
            raise RyvnaError(
                Code.ORIGIN_NOT_ALLOWED,
                "Pages of other sites cannot call this server, unless their host is in RYVNA_ALLOWED_HOSTS.",
            )


def is_loopback(name: str) -> bool:
    address = as_address(name)
    return name == "localhost" or (address is not None and address.is_loopback)


def as_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def network_of(client: str) -> str:
    """What a rate limit counts as one visitor. A home has a whole /64 of IPv6 addresses to choose from."""
    address = as_address(client)
    if isinstance(address, ipaddress.IPv6Address):
        return address.packed[:8].hex()
    return str(address)
