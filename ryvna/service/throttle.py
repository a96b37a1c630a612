"""Rate limits. Each key may spend a whole period's calls at once, and earns them back evenly."""

import math
from datetime import datetime

from ..core.errors import Code, RyvnaError

# Beyond this the keys that were counted longest ago are forgotten, so that a flood cannot fill memory.
MOST_KEYS = 10_000


class Throttle:
    def __init__(self, calls: int, seconds: float) -> None:
        """With no calls there is no limit."""
        self._cost = seconds / calls if calls else 0.0
        self._seconds = seconds
        self._paid_off_at: dict[str, float] = {}

    def count(self, key: str, now: datetime) -> None:
        if not self._cost:
            return
        moment = now.timestamp()
        # The upper bound keeps a clock that is set back from locking anyone out.
        debt = min(max(self._paid_off_at.pop(key, moment) - moment, 0), self._seconds)
        # The tolerance is for the rounding of timestamps.
        over = debt + self._cost - self._seconds - 0.001
        self._paid_off_at[key] = moment + debt + (self._cost if over <= 0 else 0)
        if len(self._paid_off_at) > MOST_KEYS:
            del self._paid_off_at[next(iter(self._paid_off_at))]
        if over > 0:
            raise too_many("Too many calls.", math.ceil(over))


def too_many(what: str, retry_after_seconds: int) -> RyvnaError:
    message = f"{what} Try again in {retry_after_seconds} s."
    return RyvnaError(Code.RATE_LIMITED, message, retry_after_seconds=retry_after_seconds)
