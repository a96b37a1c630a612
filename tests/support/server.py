"""A server inside the test's own process."""

import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx2
import trio
import trio.testing

from ryvna.core.contacts import relations
from ryvna.core.identity import accounts, connections, credentials, sessions
from ryvna.core.identity.records import as_owner
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.server import hosting
from ryvna.service.folder import sole_store
from ryvna.service.service import Service
from ryvna.service.settings import Settings

from .assistant import Assistant
from .ports import reserved_port

# Loading the system's certificates for every client would take longer than most tests.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class JumpingClock:
    def __init__(self):
        self.ahead = timedelta()
        self._stopped_at = None

    def __call__(self):
        return (self._stopped_at or datetime.now(UTC)) + self.ahead

    def stop(self):
        """From now on only jumps move it, so a slow run neither refills a rate limit nor passes midnight."""
        self._stopped_at = datetime.now(UTC)


class RunningServer:
    def __init__(self, nursery, settings):
        self.settings = settings
        self.folder = settings.folder
        self.clock = JumpingClock()
        self.port = reserved_port()
        self._nursery = nursery
        self._visitors = []

    async def start(self):
        self._stop, self._stopped = trio.Event(), trio.Event()
        await self._nursery.start(self._run)
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.AsyncClient(base_url=self.url, timeout=60, verify=NO_CERTIFICATES)

    async def _run(self, task_status):
        with sole_store(self.folder) as store:
            listener = hosting.listen("127.0.0.1", self.port)
            self.service = Service(self.settings, store, self.clock)
            await hosting.serve(self.service, listener, self._stop.wait, task_status)
        self._stopped.set()

    async def stop(self):
        self._stop.set()
        await self._stopped.wait()
        await self.http.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    def jump(self, **interval):
        """Move the clock on, as in `jump(days=31)`, and have everything that waits look at it."""
        self.clock.ahead += timedelta(**interval)
        self.service.wakeups.announce_all()

    async def as_owner(self, change, *args, account="ana"):
        """Run `change(owner, *args)` as the person would. The account is made on first use."""

        def run(tx, now):
            found = accounts.find(tx, account) or accounts.create(
                tx, now, account, f"{account}@example.org", None, admin=False
            )
            return change(as_owner(tx, now, found), *args)

        return await self.service.write(run)

    async def connect(self, label, *, account="ana", alias=None, scopes=FULL_ACCESS, days=None):
        """A new connection with an API key."""

        def make(owner):
            made = connections.create(owner, label, scopes, days and owner.now + timedelta(days=days))
            if alias:
                connections.set_alias(owner, made.id, alias)
            return made.id, credentials.issue_key(owner.tx, made)

        return Assistant(self, *await self.as_owner(make, account=account))

    async def browser(self, account="ana", **options):
        """An HTTP client with the cookie of a sign-in, made without the sign-in page."""
        secret = await self.as_owner(sessions.begin, account=account)
        client = self.visitor(**options)
        client.cookies.set("ryvna_session", secret, domain="127.0.0.1")
        return client

    def visitor(self, **options):
        """An HTTP client with a cookie jar of its own, which asks for pages as a browser does."""
        options = {"headers": {"accept": "text/html"}, "timeout": 60, "verify": NO_CERTIFICATES} | options
        self._visitors.append(httpx2.AsyncClient(base_url=self.url, **options))
        return self._visitors[-1]

    async def introduce(self, one, other):
        await self.as_owner(relations.request, other, account=one)
        await self.as_owner(relations.accept, one, account=other)

    async def until(self, condition):
        """Let the server run until `condition()` holds. The deadline only turns a hang into a failure."""
        with trio.fail_after(30):
            while not condition():
                await trio.testing.wait_all_tasks_blocked(cushion=0.001)

    async def until_waiting(self, assistant, calls=1):
        """Return once exactly that many of the assistant's calls are being held."""
        await self.until(lambda: len(self.service.wakeups._waiting.get(assistant.id, ())) == calls)

    def contents(self, *, without=()):
        """Every record in the store, for showing that something changed nothing."""
        with self.service.store.read() as tx:
            return {
                name: list(tx.raw.cursor(database))
                for name, database in tx.databases.items()
                if name not in without
            }


@asynccontextmanager
async def running_server(folder, **settings):
    async with trio.open_nursery() as nursery:
        server = RunningServer(nursery, Settings(data_dir=str(folder), **settings))
        await server.start()
        yield server
        for visitor in server._visitors:
            await visitor.aclose()
        await server.stop()
