"""Argon2id. A hash takes a core and 46 MiB for a moment, so few run at once and few may wait."""

import secrets
from base64 import b64encode
from collections.abc import Callable
from typing import TypeVar

import argon2
import trio

from ...core.identity import passwords
from ..throttle import too_many

T = TypeVar("T")

MOST_WAITING = 16

# OWASP's setting for this much memory, with one more pass.
_ARGON2 = argon2.PasswordHasher(time_cost=2, memory_cost=46 * 1024, parallelism=1)


def hash_password(written: str) -> str:
    return _ARGON2.hash(passwords.checked(written))


def matches(password_hash: str | None, written: str) -> bool:
    """Without a hash this takes just as long, so that the time does not tell who has an account."""
    try:
        return _ARGON2.verify(password_hash or _DECOY, passwords.normalised(written))
    except argon2.exceptions.VerifyMismatchError:
        return False


def _noise(size: int) -> str:
    return b64encode(secrets.token_bytes(size)).decode().rstrip("=")


_DECOY = (
    f"$argon2id$v=19$m={_ARGON2.memory_cost},t={_ARGON2.time_cost},p={_ARGON2.parallelism}"
    f"${_noise(_ARGON2.salt_len)}${_noise(_ARGON2.hash_len)}"
)


class Lane:
    """One thread, and a short queue for it."""

    def __init__(self) -> None:
        self._thread = trio.CapacityLimiter(1)
        self._admitted = 0

    async def run(self, work: Callable[[], T]) -> T:
        if self._admitted > MOST_WAITING:
            raise too_many("Many people are signing in.", 1)
        self._admitted += 1
        try:
            return await trio.to_thread.run_sync(work, limiter=self._thread)
        finally:
            self._admitted -= 1
