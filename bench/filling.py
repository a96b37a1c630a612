"""A well-used account, made by the operations themselves but without HTTP, which would take too long."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ryvna.core.calls.call import Call, Door, Runtime
from ryvna.core.calls.perform import perform
from ryvna.core.catalog import OPERATIONS
from ryvna.core.contacts import relations
from ryvna.core.files import uploads
from ryvna.core.gateway import approvals
from ryvna.core.gateway.records import Request
from ryvna.core.identity import accounts, connections, credentials, sessions
from ryvna.core.identity.records import Actor, as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.core.messages.leases import Leases
from ryvna.core.search import vectors
from ryvna.core.search.matrix import quantised
from ryvna.service.folder import open_blobs, open_store
from ryvna.service.model import model_files

from . import text

_ROUNDS_A_COMMIT = 1000
# Against codes of up to 127, this leaves a copy at a cosine of about 0.9 to its original.
_NOISE = 20


class Filled(NamedTuple):
    cookie: str
    # One of each kind of thing, by its kind.
    ids: dict[str, str]


def fill(folder: Path, size: int, random: Random) -> Filled:
    """`size` memories, as many messages, and a tenth as many files."""
    ids, now = {}, datetime.now(UTC)
    with open_store(folder / "data") as store:
        with store.write() as tx:
            me, friend = (
                as_owner(tx, now, accounts.create(tx, now, handle, f"{handle}@example.com", None, admin=True))
                for handle in ("me", "friend")
            )
            relations.introduce(me, friend)
            one, other = (
                replace(me, connection=connections.create(me, name, FULL_ACCESS, None)) for name in "AB"
            )
            cookie, ids["connection"] = f"ryvna_session={sessions.begin(me)}", other.connection.id
            ids["approval"] = ask_for_approval(one)
        for first in range(0, size, _ROUNDS_A_COMMIT):
            with store.write() as tx:
                assistant, contact = (replace(each, tx=tx) for each in (one, friend))
                for number in range(first, min(first + _ROUNDS_A_COMMIT, size)):
                    words = text.sentence(random, 12, 40)
                    ids["memory"] = call(assistant, "memory_save", content=words).memory_id
                    if number % 3 == 2:
                        ids["conversation"] = call(
                            contact, "message_send", to="me", body=words
                        ).conversation_id
                    else:
                        to = "@owner" if number % 3 else other.connection.id
                        ids["message"] = call(
                            assistant, "connection_message_send", to=to, body=words
                        ).message_id
                    if number % 10 == 0:
                        ids["file"] = call(
                            assistant, "file_save_text", name=f"{number}.md", text=words
                        ).file_id
    return Filled(cookie, ids)


def ask_for_approval(assistant: Actor) -> str:
    approvals.ask(assistant, Request("notes", "mcp__notes__erase", "{}", "t2"))
    return approvals.current(as_owner(assistant.tx, assistant.now, assistant.account))[0].id


def add_uploads(folder: Path, count: int, data: bytes) -> None:
    with open_store(folder / "data") as store, store.write() as tx:
        me = as_owner(tx, datetime.now(UTC), accounts.named(tx, "me"))
        for number in range(count):
            upload_id = call(me, "file_upload_begin", name=f"{number}.bin", size=len(data)).upload_id
            with closing(open_blobs(folder / "data").create(upload_id)) as blob:
                blob.write(data)
                blob.commit()
            uploads.note_bytes(tx, me.now, upload_id, blob.sha256, is_utf8=False)
            call(me, "file_upload_complete", upload_id=upload_id)


def add_memories(folder: Path, handle: str, memories: Sequence[Mapping[str, object]]) -> None:
    with open_store(folder / "data") as store:
        for first in range(0, len(memories), _ROUNDS_A_COMMIT):
            with store.write() as tx:
                owner = as_owner(tx, datetime.now(UTC), accounts.named(tx, handle))
                for arguments in memories[first : first + _ROUNDS_A_COMMIT]:
                    call(owner, "memory_save", **arguments)


def borrow_vectors(folder: Path, lender: Path, handle: str) -> None:
    """Give the account's memories those of its namesake in another store, over and over, with noise."""
    with open_store(lender / "data") as store, store.read() as tx:
        real = [each.codes for each in vectors.VECTORS.scan(tx, (accounts.named(tx, handle).id,))]
    random, made = np.random.default_rng(0), []
    with open_store(folder / "data") as store, store.write() as tx:
        account_id = accounts.named(tx, handle).id
        for memory, codes in zip(vectors.waiting(tx, account_id, model_files.NAME), cycle(real)):
            rows = np.frombuffer(codes, np.int8).reshape(-1, vectors.DIMENSIONS)
            noise = _NOISE * random.standard_normal(rows.shape, np.float32)
            made.append(vectors.Vectors(memory.serial, quantised(noise + rows)))
        vectors.store(tx, account_id, model_files.NAME, 0, made)


def call(actor: Actor, name: str, /, **arguments: Any) -> Any:
    operation, credential = OPERATIONS[name], credentials.credential_for(actor.connection)
    made = Call(
        actor.tx, datetime.now(UTC), actor.account, actor.connection, _RUNTIME, Door("", 0), credential
    )
    return perform(operation, made, operation.signature.decode(arguments))


_RUNTIME = Runtime(bytes(32), Leases(), lambda *_: b"", None)
