"""What a client asks for, and what a person can choose to give it."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from ..errors import invalid
from ..identity import connections
from ..identity.records import Actor, Connection
from ..identity.scopes import FULL_ACCESS, READ_ONLY


def asked_scopes(scope: str | None) -> tuple[str, ...]:
    """Unknown ones, such as offline_access, are dropped. To name none of ours is to ask for all."""
    named = (scope or "").split()
    return tuple(each for each in FULL_ACCESS if each in named) or FULL_ACCESS


def levels(asked: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The scopes for each choice of access. None is more than the client asked for."""
    choices = {"full": tuple(asked), "read_only": tuple(each for each in asked if each in READ_ONLY)}
    return {access: scopes for access, scopes in choices.items() if scopes}


def chosen_scopes(asked: Iterable[str], access: str) -> tuple[str, ...]:
    if scopes := levels(asked).get(access):
        return scopes
    raise invalid("Choose how much access to give.")


def reconnectable(owner: Actor) -> list[Connection]:
    return [
        each
        for each in connections.of_account(owner.tx, owner.account.id)
        if not each.revoked_at and each.id != owner.account.owner_connection_id
    ]


def is_resource(named: str, mcp_url: str) -> bool:
    """Whether an RFC 8707 resource is this server: its MCP URL, or its URL with no path."""
    ours = urlsplit(mcp_url)
    usual_port = "" if ours.port else ":443" if ours.scheme == "https" else ":80"
    origins = {f"{ours.scheme}://{ours.netloc}{port}" for port in ("", usual_port)}
    return named.removesuffix("/").removesuffix(ours.path).lower() in origins
