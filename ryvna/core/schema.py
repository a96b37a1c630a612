"""The stored format. Each module declares its own tables on `SCHEMA`."""

from ryvna_storage import Schema

# Append only: the first entry takes a store from format 1 to format 2. A new table needs no entry.
SCHEMA = Schema(migrations=[])
