from dataclasses import dataclass

from ..identity.records import Actor
from ..messages.leases import Leases


@dataclass(slots=True, frozen=True)
class Runtime:
    """What operations use of the running server."""

    signing_key: bytes
    leases: Leases


@dataclass(slots=True, frozen=True)
class Door:
    """How a call came in."""

    # The scheme and host that links in the answer start with.
    origin: str
    page_bytes: int


@dataclass(slots=True)
class Call(Actor):
    """Everything an operation is given besides its arguments."""

    runtime: Runtime
    door: Door
