"""Group commit: many writes, one sync.

The writer takes everything that is queued and runs it in a thread, each change in a nested transaction so
that one which raises is rolled back alone. It commits once, and only then answers and announces. While the
disk syncs the next batch gathers, so batches grow with the load and there is no timer.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import lmdb
import trio

from .store import Store, write_failure
from .transaction import Transaction

T = TypeVar("T")

# Callers wait for room beyond this, and a batch is never larger.
QUEUE_LENGTH = 128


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
        # Its own limiter, so that busy worker threads never hold up a commit.
        self._thread = trio.CapacityLimiter(1)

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
                self._announce(await trio.to_thread.run_sync(self._commit, batch, limiter=self._thread))
                for job in batch:
                    job.done.set()

    def close(self) -> None:
        self._submit.close()

    def _commit(self, batch: list[_Job[Any]]) -> list[str]:
        topics: list[str] = []
        try:
            with self._store._exclusive() as parent:
                for job in batch:
                    try:
                        with self._store._nested(parent) as tx:
                            job.result = job.change(tx)
                        topics += tx.topics
                    except lmdb.Error as error:
                        job.error = write_failure(error)
                    except Exception as error:
                        job.error = error
        except Exception as error:
            # Refusals too: they were judged against changes that never happened.
            for job in batch:
                job.error = error
            return []
        return topics
