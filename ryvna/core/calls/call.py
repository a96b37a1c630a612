from collections.abc import Callable

import msgspec

from ..identity.credentials import Credential
from ..identity.records import Actor
from ..messages.leases import Leases
from ..search.meaning import Meaning


class Runtime(msgspec.Struct):
    """What operations use of the running server."""

    signing_key: bytes
    leases: Leases
    # Given a blob's name and size, the checked bytes from a start to a stop.
    read_blob: Callable[[str, int, int, int], bytes]
    calls_per_minute: int | None
    # While the search model is installed.
    meaning: Meaning | None = None


class Door(msgspec.Struct, frozen=True):
    """How a call came in."""

    # The scheme and host that links in the answer start with.
    origin: str
    page_bytes: int


class Call(Actor):
    """Everything an operation is given besides its arguments."""

    runtime: Runtime
    door: Door
    credential: Credential
