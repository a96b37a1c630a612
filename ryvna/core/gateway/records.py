from datetime import datetime
from typing import Literal

from ryvna_storage import Record, Table

from ..schema import SCHEMA

Tier = Literal["t0", "t1", "t2", "t3", "t4"]


class Grant(Record, frozen=True):
    connection_id: str
    server: str
    at: datetime


class Request(Record, frozen=True):
    """One call, as the gate judges it."""

    server: str
    # As assistants see it: mcp__<server>__<tool>.
    tool: str
    # JSON with sorted keys.
    arguments: str
    tier: Tier
    # The dangerous pattern that it matches, in words.
    danger: str | None = None


class Approval(Record, frozen=True):
    # New for every request, so that a stale page cannot decide a later one.
    id: str
    connection_id: str
    fingerprint: str
    request: Request
    asked_at: datetime
    expires_at: datetime
    state: Literal["pending", "approved", "denied"] = "pending"


class Permission(Record, frozen=True):
    """The owner's "always" for one connection and tool."""

    connection_id: str
    server: str
    tool: str
    at: datetime


# Each by account, connection and server, and then by fingerprint or by tool.
GRANTS: Table[tuple[str, str, str], Grant] = SCHEMA.table("gateway_grants", Grant)
APPROVALS: Table[tuple[str, str, str, str], Approval] = SCHEMA.table("gateway_approvals", Approval)
PERMISSIONS: Table[tuple[str, str, str, str], Permission] = SCHEMA.table("gateway_permissions", Permission)
