"""Where a browser may be sent with a code."""

import re
from urllib.parse import urlsplit

RULE = "A redirect URI is HTTPS, HTTP on loopback or an app's own scheme, with no fragment."

# Browsers and `urlsplit` read backslashes, spaces and user names differently, so none of them gets in.
_PLAIN = re.compile(r"[A-Za-z0-9._~:/?\[\]@!$&'()*+,;=%-]{1,1000}")
_WEB = re.compile(r"https://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?([/?].*)?")
_LOOPBACK = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?([/?].*)?")
# RFC 8252 has an app reverse its domain name. These few are in use although they do not.
_APP = re.compile(r"(claude|cursor|vscode|vscode-insiders|windsurf|zed|[a-z][a-z0-9-]*(\.[a-z0-9-]+)+):/.+")


def is_allowed(uri: str) -> bool:
    try:
        port = urlsplit(uri).port
    except ValueError:
        return False
    fits = any(form.fullmatch(uri) for form in (_WEB, _LOOPBACK, _APP))
    return fits and port != 0 and bool(_PLAIN.fullmatch(uri))


def leads_to_loopback(uri: str) -> bool:
    return bool(_LOOPBACK.fullmatch(uri))


def matches(registered: str, given: str) -> bool:
    """Exactly, but for a loopback port: a program listens on whichever is free."""
    return is_allowed(given) and _without_loopback_port(registered) == _without_loopback_port(given)


def _without_loopback_port(uri: str) -> str:
    match = _LOOPBACK.fullmatch(uri)
    return f"http://{match[1]}{match[2] or '/'}" if match else uri


def destination(uri: str) -> str:
    """The part that tells a person who gets the code. In an app's URI, the host is anybody's claim."""
    parts = urlsplit(uri)
    return parts.netloc.lower() if parts.scheme in ("http", "https") else f"{parts.scheme}://"
