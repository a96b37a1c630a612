"""Tasks wait on topics, which are mostly ids, and transactions announce them once they have committed."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import trio


class Wakeups:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, set[trio.CancelScope]] = defaultdict(set)

    async def wait(
        self,
        topics: tuple[str, ...],
        seconds: float,
        meanwhile: Callable[[], Awaitable[None]] = trio.sleep_forever,
    ) -> Literal["announced", "timed out", "returned"]:
        """Run `meanwhile` until a topic is announced or the time is up.

        This joins the topics before it first yields. So a caller that has just looked at the store, with no
        `await` since, cannot miss the announcement of a change that it did not see.
        """
        deadline = trio.current_time() + seconds
        with trio.CancelScope(deadline=deadline) as scope, self.cancelling(scope, topics):
            await meanwhile()
            return "returned"
        return "timed out" if trio.current_time() >= deadline else "announced"

    @contextmanager
    def cancelling(self, scope: trio.CancelScope, topics: tuple[str, ...]) -> Iterator[None]:
        """Have an announcement of these topics cancel the scope, which need not be entered yet."""
        for topic in topics:
            self._waiting[topic].add(scope)
        try:
            yield
        finally:
            for topic in topics:
                self._waiting[topic].discard(scope)
                if not self._waiting[topic]:
                    del self._waiting[topic]

    def announce(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for scope in self._waiting.get(topic, ()):
                scope.cancel()

    def announce_all(self) -> None:
        self.announce(self._waiting)
