"""Whether others can reach the server."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import trio
from cryptography import x509

from ..core.errors import RyvnaError
from ..server import hosting
from ..service import urls
from ..service.folder import is_served
from ..service.outbound import Outbound
from ..service.settings import Settings
from .findings import Finding, ok, problem, warning

_RENEW_WITHIN = timedelta(days=14)


def port(settings: Settings) -> Iterator[Finding]:
    if is_served(settings.folder):
        yield ok("port", f"This Ryvna is running at {urls.server_url(settings)}.")
        return
    try:
        hosting.listen(settings.host, settings.port).close()
    except RyvnaError as error:
        advice = "This Ryvna is not running. If another program has the port, `ss -ltnp` names it."
        yield problem("port", error.message, advice)
    else:
        yield ok("port", f"Ryvna is not running, and port {settings.port} is free.")


def public_url(settings: Settings, outbound: Outbound | None = None) -> Iterator[Finding]:
    note = urls.noted(settings)
    url = note.public_url if note else settings.public_url
    if not url:
        yield ok("public URL", "None is set. Only hosted assistants such as claude.ai need one.")
        return
    if not url.startswith("https:") or urlsplit(url).port:
        message = f"{url} is not HTTPS on port 443, so claude.ai will not connect."
        yield warning("public URL", message, "Put a proxy or tunnel on port 443 in front of Ryvna.")
    if note:
        yield _follow(url, note.instance, outbound or Outbound(settings))
    else:
        yield warning("public URL", f"{url} was not tried.", "Start the server, and run doctor again.")


def _follow(url: str, instance: str, outbound: Outbound) -> Finding:
    try:
        answer = trio.run(partial(outbound.fetch, "GET", f"{url}/healthz", trusted=True, seconds=5))
    except RyvnaError as error:
        advice = "Check its DNS name, proxy and certificate. Some routers let it through only from outside."
        return problem("public URL", error.message, advice)
    found = answer.headers.get(urls.INSTANCE_HEADER)
    if found == instance:
        return ok("public URL", f"{url} leads to this server.")
    what = "another Ryvna" if found else f"something else, which answers with status {answer.status_code}"
    advice = "Point the name and the proxy at this server, with no redirect or sign-in page between."
    return problem("public URL", f"{url} leads to {what}.", advice)


def certificate(settings: Settings) -> Iterator[Finding]:
    if not settings.tls_cert:
        return
    hosting.check_certificate(settings)
    until = x509.load_pem_x509_certificates(Path(settings.tls_cert).read_bytes())[0].not_valid_after_utc
    left, advice = until - datetime.now(UTC), "Renew it, and restart the server."
    if left < timedelta():
        yield problem("certificate", f"It expired on {until:%Y-%m-%d}.", advice)
    elif left < _RENEW_WITHIN:
        yield warning("certificate", f"It expires on {until:%Y-%m-%d}.", advice)
    else:
        yield ok("certificate", f"It is valid until {until:%Y-%m-%d}.")
