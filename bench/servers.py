"""The processes under test: a real `ryvna serve` on a fresh store, and the floor."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product
from math import ceil
from pathlib import Path

from ryvna.core.contacts import relations
from ryvna.core.gateway import grants as server_grants
from ryvna.core.identity import accounts, connections, credentials, passwords, sessions
from ryvna.core.identity.records import Actor, as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.core.ids import digest
from ryvna.core.limits import DEFAULT_LIMITS
from ryvna.core.oauth import grants
from ryvna.core.oauth.clients import Client
from ryvna.core.wake import targets
from ryvna.service.folder import open_store
from ryvna.service.identity.hashing import hash_password
from ryvna_storage import Transaction

from .errors import BenchError
from .load import PATIENCE_SECONDS

RYVNA = str(Path(sys.executable).with_name("ryvna"))
_PROJECT = Path(__file__).parent.parent
_URL = re.compile(r"(http://127\.0\.0\.1:\d+)\D")
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    ready_seconds: float
    folder: Path
    metrics_token: str = field(repr=False)


@contextmanager
def start_ryvna(folder: Path, metrics_token: str = "", program: Sequence[str] = (RYVNA,)) -> Iterator[Server]:
    with _start("ryvna", [*program, "serve", "--port", "0"], folder, metrics_token) as server:
        yield server


@contextmanager
def start_floor(folder: Path) -> Iterator[Server]:
    with _start("floor", [sys.executable, "-m", "bench.floor"], folder) as server:
        yield server


def make_keys(folder: Path, number: int, prefix: str = "bench") -> list[str]:
    """API keys, spread evenly over as few accounts as will hold them."""
    with open_store(folder / "data") as store, store.write() as tx:
        owners = [_account(tx, f"{prefix}{n}") for n in range(ceil(number / DEFAULT_LIMITS.connections))]
        return [_key(owners[client % len(owners)], f"client{client}") for client in range(number)]


def make_key(folder: Path, handle: str) -> str:
    """One more, for an account that is there already."""
    with open_store(folder / "data") as store, store.write() as tx:
        return _key(as_owner(tx, datetime.now(UTC), accounts.named(tx, handle)), "another")


def make_tokens(folder: Path, keys: Iterable[str]) -> list[str]:
    """An OAuth access token for the connection of each key."""
    client = Client("bench", "operator", "Benchmark", ())
    with open_store(folder / "data") as store, store.write() as tx:
        held = [credentials.look_up(tx, digest(key)).connection for key in keys]
        return [grants.begin(tx, datetime.now(UTC), each, client, "").access_token for each in held]


def make_contacts(folder: Path, handles: Iterable[str], number: int) -> dict[str, str]:
    """More people, each a contact of all those accounts. Returns an API key for each, by handle."""
    with open_store(folder / "data") as store, store.write() as tx:
        people = [_account(tx, f"contact{n}") for n in range(number)]
        for handle, person in product(handles, people):
            relations.introduce(person, as_owner(tx, person.now, accounts.named(tx, handle)))
        return {person.account.handle: _key(person, "client") for person in people}


def set_password(folder: Path, handle: str, password: str) -> str:
    """Returns the address to sign in with."""
    with open_store(folder / "data") as store, store.write() as tx:
        account = accounts.named(tx, handle)
        passwords.store(as_owner(tx, datetime.now(UTC), account), hash_password(password))
        return account.email


def sign_in(folder: Path, handle: str) -> str:
    """The Cookie header of a browser."""
    with open_store(folder / "data") as store, store.write() as tx:
        return f"ryvna_session={sessions.begin(as_owner(tx, datetime.now(UTC), accounts.named(tx, handle)))}"


def set_webhook(folder: Path, keys: Iterable[str], url: str | None) -> None:
    """What `ryvna connection wake` does, for the connection of each key."""
    with open_store(folder / "data") as store, store.write() as tx:
        for holder in (credentials.look_up(tx, digest(key)) for key in keys):
            owner = as_owner(tx, datetime.now(UTC), holder.account)
            if url:
                targets.choose(owner, holder.connection.id, "webhook", url, trusted=True)
            else:
                targets.clear(owner, holder.connection.id)


def grant(folder: Path, key: str, server: str) -> None:
    """What `ryvna mcp grant` does, for the connection of that key."""
    with open_store(folder / "data") as store, store.write() as tx:
        holder = credentials.look_up(tx, digest(key))
        server_grants.grant(as_owner(tx, datetime.now(UTC), holder.account), holder.connection.id, server)


def _account(tx: Transaction, handle: str) -> Actor:
    now = datetime.now(UTC)
    return as_owner(tx, now, accounts.create(tx, now, handle, f"{handle}@example.com", None, admin=False))


def _key(owner: Actor, name: str) -> str:
    made = connections.create(owner, name, FULL_ACCESS, owner.now + credentials.KEY_TERM)
    return credentials.issue_key(owner.tx, connections.set_alias(owner, made.id, name))


def run(command: Sequence[str], settings: Mapping[str, str], stdin: str = "") -> str:
    """What a command that must succeed prints."""
    done = subprocess.run(command, env=_environment(settings), input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def piped(command: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        command, env=_environment({}), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Without the developer's own settings, which could point at real data, and without their proxy."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RYVNA_") and not name.lower().endswith("_proxy")
    }
    return {**inherited, **settings}


@contextmanager
def _start(name: str, command: list[str], folder: Path, metrics_token: str = "") -> Iterator[Server]:
    """Run a server until the block ends. It is ready once it prints its URL."""
    log = folder / f"{name}.log"
    environment = _environment(
        {
            "RYVNA_DATA_DIR": str(folder / "data"),
            "RYVNA_RATE_LIMIT": "0",
            "RYVNA_METRICS_TOKEN": metrics_token,
        }
    )
    started = time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=_PROJECT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        while not (url := _URL.search(log.read_text())):
            if process.poll() is not None or time.perf_counter() - started > PATIENCE_SECONDS:
                raise BenchError(f"The {name} process did not start:\n{log.read_text()}")
            time.sleep(_POLL_SECONDS)
        yield Server(url[1], process.pid, time.perf_counter() - started, folder, metrics_token)
    finally:
        process.kill()  # Its store is thrown away, so there is nothing to shut down for.
        process.wait()
