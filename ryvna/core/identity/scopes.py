from collections.abc import Iterable

from ..errors import invalid

FULL_ACCESS = (
    "profile:read",
    "contacts:read",
    "memory:read",
    "memory:write",
    "messages:read",
    "messages:write",
    "files:read",
    "files:write",
    "files:share",
)
READ_ONLY = tuple(scope for scope in FULL_ACCESS if scope.endswith(":read"))


def checked(scopes: Iterable[str]) -> tuple[str, ...]:
    """The scopes in their standard order, once each."""
    wanted = set(scopes)
    if unknown := wanted.difference(FULL_ACCESS):
        raise invalid(f"Unknown scope {min(unknown)!r}. The scopes are {', '.join(FULL_ACCESS)}.")
    if not wanted:
        raise invalid("A connection needs at least one scope.")
    return tuple(scope for scope in FULL_ACCESS if scope in wanted)
