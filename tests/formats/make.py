"""Makes the data folder of today's format, with a record in every table. All of it is made up.

Run it when the format changes, and keep the older folders as they are: they stand for what people have.
"""

import hashlib
import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from bench.filling import call
from ryvna.core import backups, quotas
from ryvna.core.calls import tokens
from ryvna.core.catalog import SCHEMA
from ryvna.core.contacts import relations
from ryvna.core.files import uploads
from ryvna.core.gateway import approvals, grants, states
from ryvna.core.gateway.records import Request
from ryvna.core.identity import accounts, connections, credentials, links, openid, pairing, passwords
from ryvna.core.identity.records import as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.core.importing import memories as importing
from ryvna.core.memory.records import Text
from ryvna.core.messages.deleting import delete_message
from ryvna.core.oauth import codes
from ryvna.core.oauth.clients import Client
from ryvna.core.search import analysis, index, vectors
from ryvna.core.wake import targets
from ryvna.service.folder import open_blobs, open_store
from ryvna.service.identity.hashing import hash_password

from . import HERE

PHOTO = bytes(range(256)) * 4


def fill(tx, blobs, now):
    """Returns the ids of what it made."""
    tokens.signing_key(tx)
    index.ensure_current(tx, analysis.DEFAULT_LANGUAGE, lambda: None)
    ana, ben = (
        as_owner(
            tx, now, accounts.create(tx, now, handle, f"{handle}@example.org", None, handle == "ana", True)
        )
        for handle in ("ana", "ben")
    )
    relations.introduce(ana, ben)
    laptop, phone = (
        replace(ana, connection=connections.create(ana, label, FULL_ACCESS, None))
        for label in ("Laptop", "Phone")
    )
    _access(ana, laptop)
    known = _memories(ana, laptop) | _files(laptop, blobs)
    # By e-mail, which a server without mail settings sends nowhere.
    targets.choose(ana, phone.connection.id, "email")
    known |= _messages(ana, laptop, phone, ben, known["photo"])
    backups.note(tx, backups.Backup(now, "backups/first", 0))
    backups.note_daily(tx, backups.Daily(now, "backups", None))
    keys = {each.connection.label: credentials.issue_key(tx, each.connection) for each in (laptop, phone)}
    return known | {"keys": keys}


def _access(ana, laptop):
    tx, now, connection_id = ana.tx, ana.now, laptop.connection.id
    passwords.store(ana, hash_password("a made-up password"))
    openid.link(ana, openid.Proof("https://id.example.org", "1", "ana@example.org", True))
    connections.set_alias(ana, connection_id, "laptop")
    connections.LAST_USED.put(tx, (connection_id,), now)
    links.issue(tx, now, "invitation")
    pairing.begin(ana, "Tablet", FULL_ACCESS)
    client = Client("client", "itself", "Chat", ("https://chat.example.org/back",))
    secret = codes.issue(
        ana, client, codes.Terms(client.id, None, "challenge", ""), FULL_ACCESS, "Chat", None
    )
    codes.redeem(tx, now, codes.find(tx, now, secret, client.id, ""), client)
    states.STATES.put(tx, ("lights",), states.State("lights", "ready", now, tools=("dim", "switch")))
    grants.grant(ana, connection_id, "lights")
    for tool in ("dim", "switch"):
        approvals.ask(laptop, Request("lights", f"mcp__lights__{tool}", "{}", "t2"))
    approvals.decide(ana, approvals.current(ana)[0].id, "always")


def _memories(ana, laptop):
    tea = call(
        laptop, "memory_save", content="Drinks green tea", title="Tea", tags=["food"], idempotency_key="a"
    )
    call(
        laptop, "memory_update", memory_id=tea.memory_id, expected_version=1, content="Drinks jasmine tea 茶"
    )
    old = call(laptop, "memory_save", content="Lives by the harbour")
    call(laptop, "memory_delete", memory_id=old.memory_id, expected_version=1)
    imported = importing.Incoming(ana.now, [(Text("Cycles on Sundays", None, ()), ana.now)])
    importing.add(ana, [imported])
    quotas.adjust(ana.tx, ana.account.id, **imported.usage)
    waiting = vectors.waiting(ana.tx, ana.account.id, "made-up")
    made = [vectors.Vectors(memory.serial, bytes([1]) * vectors.DIMENSIONS) for memory in waiting]
    vectors.store(ana.tx, ana.account.id, "made-up", 0, made)
    return {"tea": tea.memory_id}


def _files(laptop, blobs):
    first = call(laptop, "file_save_text", name="notes.md", text="# First")
    target = {"file_id": first.file_id, "expected_current_version_id": first.version_id}
    call(laptop, "file_save_text", name="notes.md", text="# Second", **target)
    old = call(laptop, "file_save_text", name="old.md", text="Gone soon")
    call(laptop, "file_delete", file_id=old.file_id, expected_current_version_id=old.version_id)
    photo, arrived, dropped, _ = (
        call(laptop, "file_upload_begin", name=name, size=len(PHOTO)).upload_id
        for name in ("photo.bin", "arrived.bin", "dropped.bin", "awaited.bin")
    )
    for upload_id in (photo, arrived, dropped):
        with closing(blobs.create(upload_id)) as blob:
            blob.write(PHOTO)
            blob.commit()
        uploads.note_bytes(laptop.tx, laptop.now, upload_id, hashlib.sha256(PHOTO).hexdigest(), is_utf8=False)
    uploads.cancel(laptop, dropped)
    saved = call(laptop, "file_upload_complete", upload_id=photo)
    return {
        "notes": {"file_id": first.file_id, "version_id": first.version_id},
        "photo": {"file_id": saved.file_id, "version_id": saved.version_id},
        "photo_blob": photo,
    }


def _messages(ana, laptop, phone, ben, photo):
    asked, regretted = (
        call(laptop, "connection_message_send", to=phone.connection.id, body=body).message_id
        for body in ("Is the oven off?", "Never mind")
    )
    delete_message(ana, regretted)
    call(laptop, "message_send", to="ben", body="The photo", attachment_version_ids=[photo["version_id"]])
    call(ben, "message_send", to="ana", body="Thank you")
    return {"asked": asked}


def make(target):
    with TemporaryDirectory() as scratch, open_store(Path(scratch), create=True) as store:
        blobs = open_blobs(Path(scratch))
        with store.write() as tx:
            known = fill(tx, blobs, datetime.now(UTC))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(blobs.folder, target / "blobs", ignore=shutil.ignore_patterns("partial"))
        store.copy_to(target / "store")
    (target / "known.json").write_text(json.dumps(known, indent=2) + "\n")


if __name__ == "__main__":
    make(HERE / str(SCHEMA.format_version))
