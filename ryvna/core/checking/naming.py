"""What each table holds, in an owner's words. A test fails if a table is not here."""

import re

import msgspec

from ..files.records import FILES, VERSIONS
from .view import View, first_part, number_in

# What cannot be worked out from anything else.
SOURCES = {
    "accounts": "account",
    "passwords": "password",
    "connections": "connection",
    "credentials": "key or sign-in",
    "last_used": "note of a connection's last use",
    "pairings": "pairing secret",
    "links": "one-time link",
    "openid_identities": "linked sign-in",
    "oauth_clients": "OAuth client",
    "oauth_codes": "OAuth code",
    "oauth_grants": "OAuth grant",
    "secrets": "signing key",
    "mutations": "record of an idempotency key",
    "activity": "activity entry",
    "memories": "memory",
    "memory_trash": "trashed memory",
    "memory_revisions": "memory revision",
    "memory_fingerprints": "note of an imported memory",
    "files": "file",
    "file_versions": "file version",
    "file_texts": "file text",
    "uploads": "upload",
    "doomed_blobs": "note of a file to remove",
    "grants_received": "share",
    "contacts": "contact",
    "mail": "message",
    "mail_markers": "marker of a deleted message",
    "mail_positions": "place in an inbox",
    "wake_targets": "wake-up setting",
    "wake_budgets": "wake-up budget",
    "notices": "wake-up notice",
    "gateway_states": "state of a gateway server",
    "gateway_grants": "access to a gateway server",
    "gateway_approvals": "tool approval",
    "gateway_permissions": "tool permission",
    "memo_stamps": "note of the last change",
    "last_backup": "note of the last backup",
    "last_daily_backup": "note of the last daily backup",
}
DERIVED = {
    "handles": "index of handles",
    "emails": "index of e-mail addresses",
    "aliases": "index of aliases",
    "openid_holders": "index of linked sign-ins",
    "usage": "count of usage",
    "expiries": "schedule of expiries",
    "activity_days": "daily count of activity",
    "memory_serials": "index of memories",
    "memory_last_serial": "numbering of memories",
    "file_history": "index of file versions",
    "file_names": "index of file names",
    "file_listing": "list of files",
    "file_trash": "list of trashed files",
    "grants_given": "list of shares",
    "conversations": "index of conversations",
    "oldest_unread": "index of unread messages",
    "mail_heads": "numbering of messages",
    "mail_places": "index of messages",
    "mail_threads": "index of threads",
    "notices_pending": "list of pending notices",
    "notices_due": "schedule of notices",
    "search_built": "language of the search index",
    "search_totals": "size of the search index",
    "search_postings": "search index of words",
    "search_spellings": "search index of spellings",
    "search_timelines": "search index of tags and times",
    "search_vectors": "search index of meanings",
    "search_progress": "progress of search by meaning",
}
_NOUNS = SOURCES | DERIVED
_ID = re.compile(rb"[a-z]{3}_[0-9a-f]{20}")
_NAMED_BY = {"mem": "memory", "msg": "message", "upl": "upload", "con": "connection"}


class Problem(msgspec.Struct, frozen=True):
    message: str
    # The handle of the account that it concerns, where that can be told.
    account: str | None = None
    table: str | None = None
    rebuildable: bool = False


def problem(view: View, table: str, key: bytes, complaint: str, rebuildable: bool = False) -> Problem:
    """About one record. Most of a damaged record's bytes are still good, so the ids in them say what it was."""
    stored = view.tx.raw.get(key, b"", view.tx.databases[table])
    ids = [each.decode() for each in _ID.findall(key + stored)]
    version = next(filter(None, (view.get(VERSIONS, each) for each in ids)), None)
    holders = (view.owners[each] for each in ids if each in view.owners)
    owner = next(holders, version.account_id if version else None)
    file = next(filter(None, (view.get(FILES, owner or "", each) for each in ids)), None)
    if table == VERSIONS.name and file and not version:
        which = f"{first_part(key)} of {file.name!r}"
    elif version and table != FILES.name:
        which = f"{version.name!r}, version {version.number}"
    elif file:
        which = repr(file.name)
    else:
        which = next((each for each in ids if each[:3] == _kind(table)), "")
    if table == "memory_revisions":
        which += f", version {number_in(key)}"
    return about(view, owner, table, f"({which}) {complaint}" if which else complaint, rebuildable)


def about(view: View, owner: str | None, table: str, complaint: str, rebuildable: bool) -> Problem:
    account = view.accounts.get(owner or "")
    handle = account.handle if account else None
    whose = f"{handle}'s" if handle else "The" if table in DERIVED else "One"
    return Problem(f"{whose} {_NOUNS[table]} {complaint}.", handle, table, rebuildable)


def _kind(table: str) -> str | None:
    """How the id begins that best names one of its records."""
    if table == "accounts":
        return "acc"
    return next((kind for kind, word in _NAMED_BY.items() if word in _NOUNS[table]), "con")
