"""What an account has stored, kept in step with every change and held to its limits."""

import msgspec

from ryvna_storage import Table, Transaction, disk

from .errors import Code, RyvnaError
from .identity.records import Account
from .schema import SCHEMA


class Usage(msgspec.Struct):
    file_bytes: int = 0
    memory_bytes: int = 0
    message_bytes: int = 0
    reserved_bytes: int = 0
    memories: int = 0
    file_versions: int = 0
    messages: int = 0
    contacts: int = 0
    pending_uploads: int = 0
    mutations: int = 0

    @property
    def storage_bytes(self) -> int:
        return self.file_bytes + self.memory_bytes + self.message_bytes + self.reserved_bytes


USAGE: Table[tuple[str], Usage] = SCHEMA.table("usage", Usage)

_EMPTY_THE_TRASH = "Deleted things count until the owner empties the trash."
_ADVICE = {
    "storage_bytes": _EMPTY_THE_TRASH,
    "memories": _EMPTY_THE_TRASH,
    "file_versions": _EMPTY_THE_TRASH,
    "messages": "The owner can delete sent messages.",
    "contacts": "The owner can remove a contact.",
    "connections": "The owner can revoke a connection.",
    "pending_uploads": "Complete an upload, or wait: one that is abandoned ends after a day.",
    "mutations": "Idempotency keys count for 30 days; calls without one still work.",
}


def usage_of(tx: Transaction, account_id: str) -> Usage:
    return USAGE.require(tx, (account_id,))


def charge(tx: Transaction, account: Account, **changes: int) -> None:
    """Add to an account's usage, and refuse if anything that grew is then over its limit, or the disk is full."""
    USAGE.put(tx, (account.id,), grown(account, usage_of(tx, account.id), **changes))
    disk.require_room(tx.folder, changes.get("reserved_bytes", 0))


def grown(account: Account, usage: Usage, **changes: int) -> Usage:
    """What `charge` would make of a usage."""
    usage = msgspec.structs.replace(
        usage, **{name: getattr(usage, name) + by for name, by in changes.items()}
    )
    for name, change in changes.items():
        if change > 0:
            limit = "storage_bytes" if name.endswith("_bytes") else name
            require_within(account, limit, getattr(usage, limit))
    return usage


def adjust(tx: Transaction, account_id: str, **changes: int) -> Usage:
    """Change an account's usage whatever its limits, since a full account can still delete."""
    usage = usage_of(tx, account_id)
    for name, change in changes.items():
        setattr(usage, name, getattr(usage, name) + change)
    USAGE.put(tx, (account_id,), usage)
    return usage


def require_within(account: Account, limit: str, amount: int) -> None:
    allowed = getattr(account.limits, limit)
    if amount > allowed:
        raise RyvnaError(
            Code.QUOTA_EXCEEDED,
            f"This would pass the account's limit of {allowed:,} for {limit}. {_ADVICE[limit]} "
            "An administrator can raise the limit.",
            {"limit": limit, "allowed": allowed},
        )
