"""A row for each client command. `ryvna channel serve` never ends, and has the path `channel` instead."""

import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

from ryvna.client import HTTP_LIBRARY
from ryvna.core.identity import accounts, pairing
from ryvna.core.identity.records import as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.service.folder import open_store

from .. import servers
from ..errors import expect
from .stores import Stand


class Command(NamedTuple):
    name: str
    arguments: str
    # Part of what it prints.
    shows: str
    stdin: Callable[[Stand], str] = lambda _: ""
    # What it speaks HTTP with. Its floor is a Python that only imports this.
    library: str = HTTP_LIBRARY


def _pairing_secret(stand: Stand) -> str:
    with open_store(stand.site.server.folder / "data") as store, store.write() as tx:
        friend = as_owner(tx, datetime.now(UTC), accounts.named(tx, "friend"))
        return pairing.begin(friend, "Paired", FULL_ACCESS)[1]


_LIST_TOOLS = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n'
COMMANDS = (
    Command("call", "account_get", "usage"),
    Command("inbox", "", "msg_"),
    Command("send", "B hello", "Sent"),
    Command("memory add", "plums", "mem_"),
    Command("memory search", "plums", "mem_"),
    Command("file put", "- --name {fresh}.txt", "fil_", lambda _: "hello"),
    Command("file list", "", "fil_"),
    Command("file get", "{file} -o -", " "),
    Command("bridge", "", "ryvna_memory_save", lambda _: _LIST_TOOLS, "httpx2, trio"),
    Command("channel login", "--replace --key-stdin", "Signed in", lambda stand: stand.rig.clients[0].key),
    Command("channel doctor", "", "Profile"),
    Command("channel status", "", "Pending"),
    Command("channel print-config", "", "mcpServers"),
    Command("pair", "--replace", "Paired", _pairing_secret),
)


def seconds(command: Command, stand: Stand) -> float:
    server, stdin = stand.site.server, command.stdin(stand)
    words = f"{command.name} {command.arguments}".format(fresh=uuid4(), **stand.site.filled.ids).split()
    home = dict.fromkeys(("HOME", "USERPROFILE"), str(server.folder))
    settings = {"RYVNA_URL": server.url, "RYVNA_API_KEY": stand.rig.clients[0].key, **home}
    started = time.perf_counter()
    printed = servers.run([servers.RYVNA, *words], settings, stdin)
    expect(f"whether `ryvna {command.name}` prints {command.shows!r}", command.shows in printed, True)
    return time.perf_counter() - started


def floor_seconds(command: Command) -> float:
    started = time.perf_counter()
    servers.run([sys.executable, "-c", f"import {command.library}"], {})
    return time.perf_counter() - started
