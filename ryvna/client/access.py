"""The one place that finds the server and the key."""

import os
import re

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from .errors import ClientError

LOCAL_SERVER = "http://127.0.0.1:7986"
MCP_PATH = "/api/mcp"


def find_access(url: str | None = None) -> tuple[str, str]:
    """The server's origin, and the API key."""
    origin = origin_of(url or os.environ.get("RYVNA_URL") or LOCAL_SERVER)
    key = os.environ.get("RYVNA_API_KEY", "").strip()
    if not key:
        raise ClientError("Set RYVNA_API_KEY to an API key. On the server, `ryvna key create` makes one.")
    # An HTTP library's own complaint about a header would quote the key.
    if not re.fullmatch("[!-~]+", key):
        raise ClientError("RYVNA_API_KEY holds a space or another character that no key has. Copy it again.")
    return origin, key


def origin_of(url: str) -> str:
    """The origin of a server's base URL or MCP URL."""
    try:
        parts = parse_url(url.strip())
    except LocationParseError:
        parts = Url()
    path = (parts.path or "").rstrip("/")
    usable = parts.scheme in ("http", "https") and parts.host and path in ("", MCP_PATH)
    if not usable or parts.auth or parts.query:
        # The URL is not repeated, since it may hold a password.
        raise ClientError(f"The server's URL must look like {LOCAL_SERVER} or https://example.org{MCP_PATH}.")
    return f"{parts.scheme}://{parts.netloc}"
