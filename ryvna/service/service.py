"""What a running server holds: the store, its writer, the clock, and who is waiting for what."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

from ryvna_storage import Store, Transaction
from ryvna_storage.writer import Writer

from ..core.calls import tokens
from ..core.calls.call import Runtime
from ..core.messages.leases import Leases
from ..core.search import index
from .folder import open_blobs
from .gateway.upstreams import Upstreams
from .mail.mailer import open_mailer
from .model.running import Model
from .outbound import Outbound
from .settings import Settings
from .throttle import Throttle
from .wake.wake_targets import bind_from_settings
from .wakeups import Wakeups

log = logging.getLogger(__name__)

T = TypeVar("T")
Clock = Callable[[], datetime]


def wall_clock() -> datetime:
    return datetime.now(UTC)


def _explain_slow_start() -> None:
    log.info(
        "Rebuilding the index of words for this release or language. The server starts when that is done."
    )


class Service:
    def __init__(self, settings: Settings, store: Store, clock: Clock = wall_clock) -> None:
        self.settings = settings
        self.store = store
        self.clock = clock
        self.started_at = clock()
        self.wakeups = Wakeups()
        self.writer = Writer(store, self.wakeups.announce)
        self.blobs = open_blobs(settings.folder)
        self.blobs.discard_partial()
        with store.exclusive() as tx:
            self.runtime = Runtime(
                tokens.signing_key(tx), Leases(), self.blobs.read, settings.rate_limit or None
            )
            index.ensure_current(tx.tolerate_damage(), settings.search_language, _explain_slow_start)
            bind_from_settings(tx, clock(), settings)
        # Not yet in the store: writing these at every call would wear out an SD card.
        self.last_used: dict[str, datetime] = {}
        self.closing = False
        self.outbound = Outbound(settings)
        self.upstreams = Upstreams(self)
        self.model = Model(self)
        self.mailer = open_mailer(settings, self.outbound)

    async def write(self, change: Callable[[Transaction, datetime], T]) -> T:
        return await self.writer.write(lambda tx: change(tx, self.clock()))

    def throttle(self, calls: int, seconds: float) -> Throttle:
        """A rate limit that the operator's switch for all of them turns off."""
        return Throttle(calls if self.settings.rate_limit else 0, seconds)

    def begin_closing(self) -> None:
        """Have waiting calls answered now, and later ones not wait."""
        self.closing = True
        self.wakeups.announce_all()
