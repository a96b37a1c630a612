"""What the running server last saw of each listed server, for commands in other processes."""

from datetime import datetime
from typing import Literal

from ryvna_storage import Record, Table

from ..schema import SCHEMA


class State(Record, frozen=True):
    server: str
    # "idle" is one that connects on first use.
    state: Literal["idle", "starting", "ready", "failed", "stopped"]
    since: datetime
    # Why it failed, with no secret in it.
    detail: str = ""
    tools: tuple[str, ...] = ()
    # Each tool that could not be made portable, and why.
    left_out: tuple[tuple[str, str], ...] = ()


STATES: Table[tuple[str], State] = SCHEMA.table("gateway_states", State)
