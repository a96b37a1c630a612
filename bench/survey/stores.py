"""The two stores, and a server on each."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from ryvna.core.identity import accounts, connections, credentials
from ryvna.core.identity.records import ACCOUNTS, Actor, as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.core.ids import new_id
from ryvna.core.limits import DEFAULT_LIMITS
from ryvna.core.messages import mailbox
from ryvna.core.messages.direct_send import DEEPEST_REPLY
from ryvna.service.folder import open_store

from .. import filling, servers, text
from ..interfaces import Rest
from ..load import Load
from ..pages import Site
from ..rig import Options, Rig

_MESSAGES_A_COMMIT = 20_000
_REVISIONS = 20


class Size(NamedTuple):
    # There are ten times as many messages, and a tenth as many files.
    memories: int
    connections: int
    contacts: int


class Stand(NamedTuple):
    """A server whose account `me` is that large, and clients that are connections of it."""

    rig: Rig
    site: Site
    # Of some of its memories.
    contents: list[str]


@contextmanager
def stand(size: Size, shelf: Path, folder: Path, floor: Load, options: Options) -> Iterator[Stand]:
    """The server gets a copy of the store on the shelf, which is made if it is not there."""
    kept = shelf / "-".join(map(str, (*size, options.clients)))
    if not (kept / "ids.json").exists():
        shutil.rmtree(kept, ignore_errors=True)
        kept.mkdir(parents=True)
        (kept / "ids.json").write_bytes(msgspec.json.encode(_stock(kept, size, options.clients)))
    shutil.copytree(kept, folder)
    with open_store(folder / "data") as store, store.write() as tx:
        me = as_owner(tx, datetime.now(UTC), accounts.named(tx, "me"))
        keys = [credentials.issue_key(tx, each.connection) for each in _clients(me, options.clients)]
        # A kept store's has run out after an hour.
        fresh = {"approval": filling.ask_for_approval(_clients(me, 1)[0])}
    contacts = servers.make_contacts(folder, ["me"], size.contacts)
    filled = filling.Filled(
        servers.sign_in(folder, "me"), msgspec.json.decode((kept / "ids.json").read_bytes()) | fresh
    )
    with servers.start_ryvna(folder) as server, closing(Load(server.url)) as load:
        rig = Rig(load, floor, Rest(load), keys, options)
        rig.contacts = contacts
        (newest,) = rig.each([rig.clients[0].call("memory_search", limit=100)])
        yield Stand(rig, Site(server, load, filled), [hit["excerpt"] for hit in newest["results"]])


def _stock(folder: Path, size: Size, clients: int) -> dict[str, str]:
    random, now = Random(1), datetime.now(UTC)
    with servers.start_ryvna(folder):  # It makes the store, and marks the empty search index as current.
        pass
    ids = filling.fill(folder, size.memories, random).ids
    with open_store(folder / "data") as store:
        with store.write() as tx:
            raised = {name: 1000 * limit for name, limit in asdict(DEFAULT_LIMITS).items()}
            account = replace(accounts.named(tx, "me"), changed_limits=raised)
            ACCOUNTS.put(tx, (account.id,), account)
            me = as_owner(tx, now, account)
            for number in range(size.connections - connections.count_active(me)):
                connections.create(me, f"Client {number}", FULL_ACCESS, None)
            readers = _clients(me, clients)
            for reader in readers:
                ids[f"thread {reader.connection.id}"] = _exchange(reader, me, random)
            for version in range(1, _REVISIONS):
                change = {"expected_version": version, "content": text.sentence(random, 12, 40)}
                filling.call(me, "memory_update", memory_id=ids["memory"], **change)
        bodies = cycle([text.sentence(random, 8, 20) for _ in range(1000)])
        for first in range(size.memories, 10 * size.memories, _MESSAGES_A_COMMIT):
            with store.write() as tx:
                readers = [replace(each, tx=tx) for each in readers]
                for number in range(first, min(first + _MESSAGES_A_COMMIT, 10 * size.memories)):
                    _deliver(
                        readers[number % clients - 1], readers[number % clients].connection.id, next(bodies)
                    )
        with store.write() as tx:  # Half of each inbox is history, and half is backlog.
            for reader_id in (each.connection.id for each in readers):
                for box in (reader_id, account.id):
                    mailbox.advance(tx, box, mailbox.position(tx, box, reader_id), mailbox.head(tx, box) // 2)
    return ids


def _clients(me: Actor, count: int) -> list[Actor]:
    found = [each for each in connections.of_account(me.tx, me.account.id) if each.label.startswith("Client")]
    return [replace(me, connection=each) for each in found[:count]]


def _exchange(one: Actor, other: Actor, random: Random) -> str:
    """The last message of a thread that is as long as one can be."""
    address = {"to": other.connection.id}
    for _, sender in zip(range(1 + DEEPEST_REPLY), cycle((one, other))):
        sent = filling.call(sender, "connection_message_send", body=text.sentence(random, 8, 20), **address)
        address = {"reply_to_message_id": sent.message_id}
    return str(sent.message_id)


def _deliver(sender: Actor, box: str, body: str) -> None:
    """A send without its checks and its Activity entry, which is much quicker."""
    seq, ids = mailbox.head(sender.tx, box) + 1, (sender.account.id, sender.connection.id)
    mailbox.deliver(
        sender, mailbox.Message(new_id("msg"), box, seq, new_id("thr"), 1, *ids, sender.now, body)
    )
