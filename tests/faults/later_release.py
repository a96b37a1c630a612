"""`ryvna` as a later release would be, with FORMATS_AHEAD made-up formats beyond today's."""

import os
from functools import partial

from ryvna.cli import main
from ryvna.core.catalog import SCHEMA

MIGRATED = SCHEMA.table("migrated", int)


def migrate(number, tx):
    """Rewrites every record, and fails if it is run twice or the one before it was skipped."""
    assert (MIGRATED.get(tx, ("last",)) or 0) == number
    MIGRATED.put(tx, ("last",), number + 1)
    for table in SCHEMA.tables:
        database = tx.databases[table.name]
        records = list(tx.raw.cursor(database))
        tx.raw.drop(database, delete=False)
        tx.raw.cursor(database).putmulti(records)


ahead = int(os.environ["FORMATS_AHEAD"])
SCHEMA.migrations = [*SCHEMA.migrations, *(partial(migrate, number) for number in range(ahead))]
SCHEMA.format_version += ahead
main()
