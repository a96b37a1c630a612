"""What the parts of one attempt to use a server share: how it ended, and a safe way into the log."""

import logging
import re
from typing import Any

import trio

from .config import ServerConfig

log = logging.getLogger(__name__)

LARGEST_MESSAGE = 16 * 2**20
TOO_LARGE = f"sent a message of more than {LARGEST_MESSAGE // 2**20} MiB"
LINES_A_MINUTE = 200
_LONGEST_LINE = 1000
# In ten seconds. A server that says more than this unasked is ended.
_MOST_NOISE = 5000
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Allowance:
    def __init__(self, amount: int, seconds: float) -> None:
        self._amount, self._seconds = amount, seconds
        self._left, self._until = amount, float("-inf")

    def spend(self, cost: int = 1) -> int:
        """What is left, which is negative once it is overdrawn."""
        if trio.current_time() >= self._until:
            self._left, self._until = self._amount, trio.current_time() + self._seconds
        self._left -= cost
        return self._left


class Voice:
    """A server's own words, which may hold its secrets. It outlasts restarts, and so does its allowance."""

    def __init__(self, config: ServerConfig) -> None:
        self._name = config.name
        # Line by line too, because that is how they would reach the log.
        secrets = {part for each in config.secrets for part in (each, *each.splitlines()) if part.strip()}
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._lines = Allowance(LINES_A_MINUTE, 60)
        self.last_words = ""

    def hide(self, value: Any, shortest: int = 1) -> Any:
        """Any JSON value, without the secrets in its strings."""
        match value:
            case str():
                for secret in self._secrets:
                    if len(secret) >= shortest:
                        value = value.replace(secret, "[secret]")
            case list():
                return [self.hide(each, shortest) for each in value]
            case dict():
                return {key: self.hide(each, shortest) for key, each in value.items()}
        return value

    def line(self, text: str) -> str:
        return str(self.hide(_CONTROLS.sub("", self.hide(text).replace("\n", " "))))[:_LONGEST_LINE].strip()

    def log(self, raw: bytes) -> None:
        left = self._lines.spend()
        if left >= 0 and (line := self.line(raw.decode(errors="replace"))):
            self.last_words = line
            log.info("%s: %s", self._name, line)
        elif left == -1:
            log.warning("%s prints too much, so up to a minute of it is left out", self._name)


class Link:
    def __init__(self, config: ServerConfig, voice: Voice) -> None:
        self.config, self.voice = config, voice
        self.scope = trio.CancelScope()
        # Completes "The server ...".
        self.cause: str | None = None
        # It is there, so it may yet understand an older way of speaking.
        self.answered = False
        self.printed_junk = False
        self._noise = Allowance(_MOST_NOISE, 10)

    def end(self, cause: str) -> None:
        """The first cause is the real one."""
        self.cause = self.cause or self.voice.line(cause)
        self.scope.cancel()

    def count_noise(self, cost: int = 1) -> None:
        if self._noise.spend(cost) < 0:
            self.end("flooded its output")

    def silence(self) -> str:
        junk = ", and printed text that is not MCP" if self.printed_junk else ""
        return f"did not answer within {self.config.timeout_secs:g} seconds{junk}"
