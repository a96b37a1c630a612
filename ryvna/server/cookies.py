# Unlike the one in `werkzeug.http`, this does not fail on another program's cookie that is not UTF-8.
from werkzeug.sansio.http import parse_cookie

from .exchange import Request

SESSION = "ryvna_session"


def cookie_name(request: Request, name: str) -> str:
    """With this prefix a browser takes the cookie only from this very host, and only over HTTPS."""
    return f"__Host-{name}" if request.origin.startswith("https:") else name


def read_cookie(request: Request, name: str) -> str | None:
    return parse_cookie(request.header(b"cookie")).get(cookie_name(request, name))


def session_cookie(request: Request) -> str | None:
    return read_cookie(request, SESSION)
