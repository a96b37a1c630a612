from datetime import datetime

from ryvna_storage import Record, Table

from ..schema import SCHEMA


class File(Record, frozen=True):
    id: str
    account_id: str
    name: str
    current_version_id: str
    created_at: datetime
    updated_at: datetime
    trashed_at: datetime | None = None


class Version(Record, frozen=True):
    id: str
    account_id: str
    file_id: str
    number: int
    # What the file was called then.
    name: str
    size: int
    sha256: str
    content_type: str
    is_text: bool
    created_at: datetime
    author_id: str
    # Where its bytes are, unless they are in `TEXTS`.
    blob: str | None = None


FILES: Table[tuple[str, str], File] = SCHEMA.table("files", File)
VERSIONS: Table[tuple[str], Version] = SCHEMA.table("file_versions", Version)
# Text that was saved inline is kept with its records, so that one commit makes all of it durable.
TEXTS: Table[tuple[str], bytes] = SCHEMA.table("file_texts", bytes)

# The ids of a file's versions, by number.
HISTORY: Table[tuple[str, int], str] = SCHEMA.table("file_history", str)
# These two hold live files only: ids by the digest of the name, and copies by the time of the last change.
NAMES: Table[tuple[str, str], str] = SCHEMA.table("file_names", str)
LISTING: Table[tuple[str, int, str], File] = SCHEMA.table("file_listing", File)
# Copies of the others, by the time of their deleting.
TRASH: Table[tuple[str, int, str], File] = SCHEMA.table("file_trash", File)
