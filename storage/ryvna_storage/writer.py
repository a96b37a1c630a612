"""Group commit: many writes, one sync.

The writer takes everything that is queued and runs it in a thread, each change in a nested transaction so
that one which raises is rolled back alone. It commits once, and only then answers and announces. While the
disk syncs the next batch gathers, so batches grow with the load and there is no timer.
"""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import lmdb
import trio

from .store import Store
from .transaction import Transaction

log = logging.getLogger(__name__)

T = TypeVar("T")

# Callers wait for room beyond this, and a batch is never larger.
QUEUE_LENGTH = 128
# LMDB lets go of the interpreter at every get and put, and two busy threads then spend more on passing it
# back and forth than on their work. So the event loop stands still, for at most this long, while a batch's
# changes run. It never waits for the disk.
STAND_ASIDE_SECONDS = 0.003


class _Job(Generic[T]):
    __slots__ = ("change", "done", "error", "result")
    result: T

    def __init__(self, change: Callable[[Transaction], T]) -> None:
        self.change = change
        self.done = trio.Event()
        self.error: Exception | None = None


class Writer:
    def __init__(self, store: Store, announce: Callable[[list[str]], None]) -> None:
        self._store = store
        self._announce = announce
        self._submit, self._queue = trio.open_memory_channel[_Job[Any]](QUEUE_LENGTH)

    async def write(self, change: Callable[[Transaction], T]) -> T:
        """Run `change` and return its result once it is on disk. Cancelling leaves a queued change to run."""
        job = _Job(change)
        try:
            self._submit.send_nowait(job)
        except trio.WouldBlock:
            await self._submit.send(job)
        await job.done.wait()
        if job.error is not None:
            raise job.error
        return job.result

    async def run(self) -> None:
        """Commit batches until `close` is called and the queue is empty."""
        with trio.CancelScope(shield=True):
            async for first in self._queue:
                waiting = self._queue.statistics().current_buffer_used
                batch = [first, *(self._queue.receive_nowait() for _ in range(waiting))]
                self._announce(await self._commit_in_thread(batch))
                for job in batch:
                    job.done.set()

    def close(self) -> None:
        self._submit.close()

    async def _commit_in_thread(self, batch: list[_Job[Any]]) -> list[str]:
        changed, token, task = (
            threading.Event(),
            trio.lowlevel.current_trio_token(),
            trio.lowlevel.current_task(),
        )
        trio.lowlevel.start_thread_soon(
            lambda: self._commit(batch, changed),
            lambda outcome: token.run_sync_soon(trio.lowlevel.reschedule, task, outcome),
        )
        changed.wait(STAND_ASIDE_SECONDS)
        topics: list[str] = await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        return topics

    def _commit(self, batch: list[_Job[Any]], changed: threading.Event) -> list[str]:
        topics: list[str] = []
        try:
            with self._store.exclusive() as parent:
                for job in batch:
                    try:
                        with self._store.nested(parent) as tx:
                            job.result = job.change(tx)
                        topics += tx.topics
                    except lmdb.Error as error:
                        job.error = self._store.write_failure(error)
                    except Exception as error:
                        job.error = error
                changed.set()
        except Exception as error:
            if self._store.has_given_up():
                # Whether the batch is on disk is unknown, so it gets no answer. Ending here is as safe as a kill.
                log.critical("%s. Check the disk. Start the server again: nothing answered is lost.", error)
                os._exit(1)
            # Refusals too: they were judged against changes that never happened.
            for job in batch:
                job.error = error
            return []
        return topics
