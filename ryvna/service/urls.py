"""The URLs that reach this server, for printing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import ifaddr

from .settings import Settings

MCP_PATH = "/api/mcp"
EVERY_ADDRESS = ("0.0.0.0", "::")
_NOTE = "server.url"


def reachable_at(settings: Settings, port: int) -> list[str]:
    """The best one comes first."""
    hosts = [settings.host]
    if settings.host in EVERY_ADDRESS:
        found = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips if isinstance(ip.ip, str)]
        hosts = sorted(found, key=lambda address: address.startswith("127.")) or ["127.0.0.1"]
    scheme = "https" if settings.tls_cert else "http"
    local = [f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}" for host in hosts]
    return [settings.public_url, *local] if settings.public_url else local


@contextmanager
def noting(settings: Settings, url: str) -> Iterator[None]:
    """Leave the URL where operator commands find it, since they do not see the server's flags."""
    note = settings.folder / _NOTE
    with suppress(OSError):  # A full disk must not keep the server from starting.
        note.write_text(url)
    try:
        yield
    finally:
        note.unlink(missing_ok=True)


def server_url(settings: Settings) -> str:
    with suppress(FileNotFoundError):
        if noted := (settings.folder / _NOTE).read_text():
            return noted
    return reachable_at(settings, settings.port)[0]
