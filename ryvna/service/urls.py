"""The URLs that reach this server, for printing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import ifaddr

from .folder import is_served
from .settings import Settings

MCP_PATH = "/api/mcp"
EVERY_ADDRESS = ("0.0.0.0", "::")
_NOTE = "server.url"
# `/healthz` answers with this, so that `doctor` can tell this server from any other.
INSTANCE_HEADER = "Ryvna-Instance"
INSTANCE = secrets.token_hex(8)


class Note(NamedTuple):
    url: str
    public_url: str
    instance: str
    # "smtp", "resend" or nothing.
    mail: str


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
    """Leave the URL where operator commands find it, since they do not see the server's flags or variables."""
    mail = "smtp" if settings.smtp_url else "resend" if settings.resend_api_key else ""
    note = settings.folder / _NOTE
    with suppress(OSError):  # A full disk must not keep the server from starting.
        note.write_text("\n".join(Note(url, settings.public_url, INSTANCE, mail)))
    try:
        yield
    finally:
        note.unlink(missing_ok=True)


def noted(settings: Settings) -> Note | None:
    """Of the running server, and never of one that was killed."""
    with suppress(FileNotFoundError):
        lines = (settings.folder / _NOTE).read_text().split("\n")
        if len(lines) == len(Note._fields) and is_served(settings.folder):
            return Note(*lines)
    return None


def running_server_sends_mail(settings: Settings) -> bool:
    return bool((note := noted(settings)) and note.mail)


def server_url(settings: Settings) -> str:
    note = noted(settings)
    return note.url if note else reachable_at(settings, settings.port)[0]
