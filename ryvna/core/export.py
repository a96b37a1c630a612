"""What an export says of each thing. Fields are picked one by one, so that no credential can slip in."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from ryvna_storage import Key, Table, Transaction

from . import activity
from .contacts.records import CONTACTS
from .files.records import File, Version
from .identity import connections
from .identity.records import CONNECTIONS, Account
from .memory.records import MEMORIES, REVISIONS, SERIALS, TRASH, Memory, Revision
from .messages import mailbox
from .messages.mailbox import Message, Place
from .wake.records import NOTICES

FORMAT = 1
# Characters that JSON lets stand and YAML does not.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Row = dict[str, Any]
# A table, a range of it, and what to make of each record. None leaves the record out.
Source = tuple[Table[Any, Any], Key, Callable[[Transaction, Any], Any]]


def manifest(account: Account, now: datetime, counts: dict[str, int], problems: list[str]) -> Row:
    about = _picked(account, "handle", "email", "display_name", "created_at")
    return {"ryvna_export": FORMAT, "exported_at": now, "account": about, **counts, "problems": problems}


def memories(account: Account) -> Source:
    """Each memory, and whether it is in the trash."""
    return SERIALS, (account.id,), partial(_memory, account)


def _memory(account: Account, tx: Transaction, serial: int) -> tuple[Memory, bool]:
    live = MEMORIES.get(tx, (account.id, serial))
    return (live, False) if live else (TRASH.require(tx, (account.id, serial)).memory, True)


def markdown(memory: Memory) -> str:
    """The content exactly, after front matter. JSON values are valid YAML."""
    text = memory.latest.text
    front = {
        "id": memory.id,
        "title": text.title,
        "tags": text.tags,
        "created": memory.created_at.isoformat(),
        "modified": memory.latest.at.isoformat(),
    }
    lines = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in front.items() if value]
    return "\n".join(["---", *(_NOT_YAML.sub(_escaped, line) for line in lines), "---", text.content])


def version(file: File, version: Version, path: str) -> Row:
    about = _picked(version, "file_id", "number", "name", "size", "sha256", "content_type", "created_at")
    return about | {
        "version_id": version.id,
        "is_text": version.is_text,
        "path": path,
        "file_name": file.name,
        "trashed_at": file.trashed_at,
    }


def lists(tx: Transaction, account: Account) -> dict[str, list[Source]]:
    mine = (account.id,)
    mailboxes = [each.id for each in connections.of_account(tx, account.id)]
    conversations = [side.conversation_id for side in CONTACTS.scan(tx, mine)]
    return {
        "revisions.jsonl": [(REVISIONS, mine, partial(_revision, account))],
        "messages/direct.jsonl": [(mailbox.LOG, (each,), _direct) for each in mailboxes],
        "messages/contacts.jsonl": [(mailbox.THREADS, (each,), _between_contacts) for each in conversations],
        "connections.jsonl": [(CONNECTIONS, mine, _picking(*_CONNECTION_FIELDS))],
        "contacts.jsonl": [(CONTACTS, mine, _picking("other_handle", "conversation_id", "state"))],
        "notices.jsonl": [(NOTICES, mine, _picking(*_NOTICE_FIELDS))],
        "activity.jsonl": [
            (activity.ACTIVITY, mine, _picking("at", "connection_id", "action", "subject_id"))
        ],
    }


_CONNECTION_FIELDS = ("id", "label", "alias", "scopes", "response_policy", "created_at", "revoked_at")
_NOTICE_FIELDS = ("id", "connection_id", "way", "created_at", "messages", "attempts", "state")


def _revision(account: Account, tx: Transaction, revision: Revision) -> Row:
    about = _picked(revision, "memory_id", "version", "connection_id", "at")
    # An imported memory can be older than its first revision.
    if revision.version == 1 and (serial := SERIALS.get(tx, (account.id, revision.memory_id))):
        about["memory_created_at"] = _memory(account, tx, serial)[0].created_at
    return about | _picked(revision.text, "title", "tags", "content")


def _direct(tx: Transaction, message: Message) -> Row:
    about = _picked(message, "id", "thread_id", "kind", "reply_to", "created_at", "body")
    return about | {"from": message.sender_id, "to": message.mailbox}


def _between_contacts(tx: Transaction, place: Place) -> Row | None:
    message = mailbox.LOG.get(tx, place)
    if message is None:
        return None
    return _picked(message, "id", "created_at", "body") | {
        "conversation_id": message.thread_id,
        "from": message.sender_handle,
        "attachments": [
            _picked(each, "file_id", "version_id", "name", "size") for each in message.attachments
        ],
    }


def _picked(record: object, *names: str) -> Row:
    return {name: getattr(record, name) for name in names}


def _picking(*names: str) -> Callable[[Transaction, object], Row]:
    return lambda tx, record: _picked(record, *names)


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
