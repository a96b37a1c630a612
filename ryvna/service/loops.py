"""The background loops. Each sleeps until something is due, so an idle server writes nothing."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

import trio

from ryvna_storage import Transaction

from ..core import activity, erasure, expiry
from ..core.files import removal
from ..core.identity import connections
from ..core.messages import leases
from . import cleanup
from .backups import daily
from .service import Service
from .wake.delivery import deliver_notices

log = logging.getLogger(__name__)

RESTART_SECONDS = 5
# Short enough that other writes do not notice.
SWEEP_STEP = 200
# Nothing depends on a sweep being on time, so things are left to gather: one commit clears many.
SWEEP_EVERY = timedelta(minutes=10)
FLUSH_EVERY = timedelta(minutes=15)


@asynccontextmanager
async def running(service: Service) -> AsyncIterator[None]:
    """Keep the writer and the loops going. On the way out, every queued write is finished."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(service.writer.run)
        for loop in (
            notice_other_processes,
            expire_leases,
            sweep,
            remove_blobs,
            erase_accounts,
            flush_last_used,
            deliver_notices,
        ):
            nursery.start_soon(_supervise, loop, service)
        nursery.start_soon(_supervise, service.model.follow_files)
        nursery.start_soon(_supervise, service.model.embed)
        if service.settings.backup_dir:
            nursery.start_soon(_supervise, back_up_daily, service)
        if service.mailer:
            nursery.start_soon(_supervise, service.mailer.serve_queue)
        try:
            await service.model.refresh()
            async with service.upstreams.running():
                nursery.start_soon(_supervise, service.upstreams.follow)
                yield
            await _flush(service)
        finally:
            service.writer.close()
            nursery.cancel_scope.cancel()


async def _supervise(loop: Callable[..., Awaitable[None]], *args: Service) -> None:
    while True:
        try:
            await loop(*args)
        except Exception:
            log.exception("The background loop %s failed, and will start again", loop.__qualname__)
            await trio.sleep(RESTART_SECONDS)


async def sleep_until(service: Service, when: datetime) -> None:
    while (left := (when - service.clock()).total_seconds()) > 0:
        if await service.wakeups.wait(("clock",), left) == "timed out":
            return


async def notice_other_processes(service: Service) -> None:
    """Operator commands write to the store directly, and can announce nothing."""
    store, commit, seen = service.store, None, None
    while True:
        if commit != (commit := store.last_commit()) and seen != (seen := store.lone_writes()):
            service.wakeups.announce_all()
        await trio.sleep(0.5)


async def expire_leases(service: Service) -> None:
    held = service.runtime.leases
    while True:
        service.wakeups.announce(held.expire(service.clock()))
        due = held.next_expiry()
        seconds = (due - service.clock()).total_seconds() if due else float("inf")
        await service.wakeups.wait((leases.TOPIC,), seconds)


async def sweep(service: Service) -> None:
    while True:
        for queue in (expiry, activity):
            while _is_due(service, queue.next_due):
                await service.write(lambda tx, now: queue.sweep(tx.tolerate_damage(), now, SWEEP_STEP))  # noqa: B023
        await sleep_until(service, service.clock() + SWEEP_EVERY)


def _is_due(service: Service, next_due: Callable[[Transaction], datetime | None]) -> bool:
    with service.store.read().tolerate_damage() as tx:
        due = next_due(tx)
    return due is not None and due <= service.clock()


async def remove_blobs(service: Service) -> None:
    while True:
        with service.store.read().tolerate_damage() as tx:
            doomed = removal.DOOMED.first(tx)
        if doomed:
            try:
                await trio.to_thread.run_sync(cleanup.remove_some_blobs, service.store, service.blobs, False)
            except BlockingIOError:
                await trio.sleep(1)  # A backup is being made.
        else:
            await service.wakeups.wait((removal.TOPIC,), float("inf"))


async def back_up_daily(service: Service) -> None:
    while True:
        await sleep_until(service, daily.due_at(service))
        await daily.run(service)


async def erase_accounts(service: Service) -> None:
    while True:
        with service.store.read() as tx:
            job = erasure.next_job(tx)
        if job is None:
            await service.wakeups.wait((erasure.TOPIC,), float("inf"))
        else:
            while await service.writer.write(job.step):
                pass


async def flush_last_used(service: Service) -> None:
    while True:
        await sleep_until(service, service.clock() + FLUSH_EVERY)
        await _flush(service)


async def _flush(service: Service) -> None:
    if unsaved := dict(service.last_used):
        await service.writer.write(lambda tx: connections.note_last_uses(tx, unsaved))
        service.last_used = dict(service.last_used.items() - unsaved.items())
