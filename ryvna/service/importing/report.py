"""What an import is told, and what it says."""

import msgspec


class Order(msgspec.Struct, frozen=True):
    folder: str
    handle: str
    path: str
    name: str
    dry_run: bool


class Report(msgspec.Struct):
    imported: int = 0
    skipped: int = 0
    failed: int = 0
    problems: list[str] = []
    # Why it ended early, if it did.
    stopped: str | None = None


# How many of how many are done, and at last the report.
News = tuple[int, int] | Report
