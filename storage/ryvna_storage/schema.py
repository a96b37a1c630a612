from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .errors import Damaged
from .table import Table
from .transaction import Transaction

Migration = Callable[[Transaction], None]


class Schema:
    """The tables of a store, and the steps that bring an older store up to them."""

    def __init__(self, migrations: Sequence[Migration] = ()) -> None:
        self.migrations = migrations
        self.format_version = 1 + len(migrations)
        self.databases: dict[str, dict[str, bool]] = {}
        self.tables: list[Table[Any, Any]] = []

    def table(self, name: str, value_type: Any) -> Table[Any, Any]:
        self.declare(name)
        self.tables.append(Table(name, value_type))
        return self.tables[-1]

    def damage(self, tx: Transaction) -> Iterator[Damaged]:
        """Every record that fails its checksum."""
        for table in self.tables:
            yield from (Damaged(table.name, key) for key, record in table.audit(tx) if record is None)

    def declare(self, name: str, **lmdb_flags: bool) -> None:
        if name in self.databases:
            raise ValueError(f"The table {name} is declared twice.")
        self.databases[name] = lmdb_flags
