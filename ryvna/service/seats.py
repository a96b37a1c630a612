"""Who holds each of the process's sockets, and which one goes when there are too many."""

import resource
from collections.abc import Callable
from contextvars import ContextVar

# As many open files as every Unix lets a process ask for.
MOST_FILES = 10_240

# By account, with all strangers under None. In each, the seat that has gone longest without a call is first.
_held: dict[str | None, dict["Seat", None]] = {}
_current: ContextVar["Seat"] = ContextVar("seat")


class Seat:
    """A socket's place. It is a stranger's until a request on it proves whose it is."""

    def __init__(self, drop: Callable[[], None]) -> None:
        self.in_call = False
        self._drop = drop
        self._account_id: str | None = None
        if sum(map(len, _held.values())) >= most_sockets():
            _make_room()
        _held.setdefault(None, {})[self] = None
        _current.set(self)

    def leave(self) -> bool:
        """Whether it was still held."""
        if self not in (seats := _held.get(self._account_id, {})):
            return False
        del seats[self]
        if not seats:
            del _held[self._account_id]
        return True


def claim(account_id: str) -> None:
    """The request that this task serves is that account's."""
    if (seat := _current.get(None)) and seat.leave():
        seat._account_id, seat.in_call = account_id, True
        _held.setdefault(account_id, {})[seat] = None


def _make_room() -> None:
    """Whoever holds the most gives one up, so neither strangers nor one account can crowd the others out."""
    seats = max(_held.values(), key=len)
    seat = next((each for each in seats if not each.in_call), next(iter(seats)))
    seat.leave()
    seat._drop()


def most_sockets() -> int:
    """Each may have a file open as well, which leaves a fifth of the limit for everything else."""
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], MOST_FILES) * 2 // 5


def raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_FILES)), hard))
