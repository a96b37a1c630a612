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

_HOST = re.compile(r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?")


class Addresses:
    def __init__(self, settings: Settings) -> None:
        self._public_url = settings.public_url
        self._public = urlsplit(settings.public_url)
        self._chosen = set(settings.allowed_hosts)
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        self._names = {"localhost", machine, short, f"{short}.local", self._public.hostname, *self._chosen}
        self.origin_for = lru_cache(maxsize=64)(self._origin_for)

    def _origin_for(self, scheme: str, host: str) -> str:
        match = _HOST.fullmatch(host.lower())
        name = match["name"].strip("[]").removesuffix(".") if match else ""
        if name not in self._names and _as_address(name) is None:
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
    address = _as_address(name)
    return name == "localhost" or (address is not None and address.is_loopback)


def _as_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
