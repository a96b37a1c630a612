"""The one place that finds the server and the key."""

import os
import re

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from . import profile
from .errors import ClientError

LOCAL_SERVER = "http://127.0.0.1:7986"
MCP_PATH = "/api/mcp"


def find_access(url: str | None = None) -> tuple[str, str]:
    """The server's origin, and the API key: from the environment, or else the saved profile."""
    url = url or os.environ.get("RYVNA_URL")
    key = os.environ.get("RYVNA_API_KEY", "").strip()
    if not key:
        return _saved_access(url)
    origin = origin_of(url or LOCAL_SERVER)
    # An HTTP library's own complaint about a header would quote the key.
    if not re.fullmatch("[!-~]+", key):
        raise ClientError("RYVNA_API_KEY holds a space or another character that no key has. Copy it again.")
    return origin, key


def _saved_access(url: str | None) -> tuple[str, str]:
    path = profile.default_path()
    match profile.load(path):
        case None:
            raise ClientError("Set RYVNA_API_KEY to an API key from `ryvna key create`, or run `ryvna pair`.")
        case {"url": str(saved), "api_key": str(key)} if re.fullmatch("[!-~]+", key):
            if url and origin_of(url) != origin_of(saved):
                raise ClientError(f"The saved key is for {saved}, and goes nowhere else. Set RYVNA_API_KEY.")
            return origin_of(saved), key
    raise profile.damaged(path)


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
