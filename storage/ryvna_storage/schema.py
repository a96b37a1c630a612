from collections.abc import Callable, Sequence
from typing import Any

from .table import Table
from .transaction import Transaction

Migration = Callable[[Transaction], None]


class Schema:
    """The tables of a store, and the steps that bring an older store up to them."""

    def __init__(self, migrations: Sequence[Migration] = ()) -> None:
        self.migrations = migrations
        self.format_version = 1 + len(migrations)
        self.databases: dict[str, dict[str, bool]] = {}

    def table(self, name: str, value_type: Any) -> Table[Any, Any]:
        self.declare(name)
        return Table(name, value_type)

    def declare(self, name: str, **lmdb_flags: bool) -> None:
        if name in self.databases:
            raise ValueError(f"The table {name} is declared twice.")
        self.databases[name] = lmdb_flags
