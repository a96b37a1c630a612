"""The loop behind the channel and `inbox --watch`: hold the lease, wait for mail, acknowledge what is done."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from ..core.errors import Code
from .calls import LARGEST_PAGE, LONGEST_WAIT_SECONDS, Client, Data
from .errors import ClientError, PassingError
from .marks import Marks

T = TypeVar("T")

# A lease lasts 60. Together with the waiting calls, this makes at most four calls in any minute.
HEARTBEAT_SECONDS = 35.0
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 15.0
# A lease that cannot be released in this time runs out by itself.
RELEASE_SECONDS = 3

# A failure without a code comes from something in between, such as a captive portal or a tunnel that is down.
_WORTH_WAITING_OUT = (None, Code.RECEIVER_BUSY.name, Code.RECEIVER_LEASE_EXPIRED.name)
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Receiver:
    """Safe to share between threads, of which one reads `messages`."""

    def __init__(self, client: Client, marks: Marks, tell: Callable[[str], None]) -> None:
        self.client = client
        self.lease_id: str | None = None
        self._marks, self._tell = marks, tell
        self._leasing, self._acknowledging = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._shown: set[str] = set()
        self._owes_acknowledgement = False

    def messages(self, at_once: int = LARGEST_PAGE, only_looking: bool = False) -> Iterator[Data]:
        """Each message that is not done, once, with the response policy. Only a lasting refusal ends it."""
        threading.Thread(target=self._keep_lease, daemon=True).start()
        after = None
        while True:
            page = self.patiently(partial(self._wait, after, at_once))
            for message in page["messages"]:
                after = message["message_id"]
                if self.is_done(message) and not only_looking:
                    self._owes_acknowledgement = True
                elif after not in self._shown:
                    self._shown.add(after)
                    yield message | {"response_policy": page["response_policy"]}

    def is_done(self, message: Data) -> bool:
        return message["replied"] or message["message_id"] in self._marks.marked

    def was_shown(self, message_id: str) -> bool:
        return message_id in self._shown

    def mark(self, message_id: str) -> None:
        """Be done with a message. It is acknowledged as soon as all before it are done too."""
        self._marks.add(message_id)
        self.acknowledge()

    def acknowledge(self) -> None:
        """If this fails now, the loop tries again."""
        with self._acknowledging:
            try:
                self._owes_acknowledgement = False
                self._acknowledge_prefix()
            except (ClientError, OSError):
                self._owes_acknowledgement = True

    def peek(self, **arguments: Any) -> Data:
        return self.call("connection_inbox_get", peek=True, **arguments)

    def call(self, operation: str, /, **arguments: Any) -> Data:
        """One try under the lease, which is taken anew if it has ended."""
        attempt = partial(self.client.call_once, operation, **arguments)
        lease_id = self.lease_id or self.take_lease()
        try:
            return attempt(receiver_lease_id=lease_id)
        except ClientError as error:
            if error.code != Code.RECEIVER_LEASE_EXPIRED.name:
                raise
        return attempt(receiver_lease_id=self.take_lease(ended=lease_id))

    def take_lease(self, ended: str | None = None) -> str:
        with self._leasing:
            if self._closed.is_set():
                raise ClientError("The receiver has stopped.")
            if self.lease_id and self.lease_id != ended:
                return self.lease_id
            self.lease_id = None
            if self._marks.lease_id not in (None, ended):
                # A killed receiver's. With a new id, whatever that one left running can no longer reply.
                self._release(self._marks.lease_id)
            taken: str = self.client.call_once("connection_listen")["receiver_lease_id"]
            self.lease_id = taken
            self._marks.keep_lease(taken)
            return taken

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Try for as long as the failure is one that can pass."""
        pause, told = FIRST_PAUSE_SECONDS, None
        while True:
            try:
                return attempt()
            except (ClientError, OSError) as error:
                passing = isinstance(error, PassingError)
                if not passing and getattr(error, "code", None) not in _WORTH_WAITING_OUT:
                    raise
                if str(error) != told and not self._closed.is_set():
                    self._tell(f"{(told := str(error))} Trying again.")
                if self._closed.wait(max(pause, getattr(error, "retry_after_seconds", 0))):
                    raise
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        def release() -> None:
            with self._leasing, suppress(ClientError, OSError):
                if self.lease_id:
                    self.client.retrying(partial(self._release, self.lease_id))

        self._closed.set()
        releasing = threading.Thread(target=release, daemon=True)
        releasing.start()
        releasing.join(RELEASE_SECONDS)

    def _wait(self, after: str | None, limit: int) -> Data:
        if self._owes_acknowledgement:
            self.lease_id or self.take_lease()
            self.acknowledge()
        try:
            return self.peek(wait_seconds=LONGEST_WAIT_SECONDS, limit=limit, after_message_id=after)
        except ClientError as error:
            if error.code != Code.INVALID_CURSOR.name:
                raise
        # The server went back to a backup from before that message.
        return self.peek(wait_seconds=LONGEST_WAIT_SECONDS, limit=limit)

    def _acknowledge_prefix(self) -> None:
        """A receipt covers its whole page, so get a page that holds nothing but what is done."""
        limit = LARGEST_PAGE
        while True:
            marked_before = self._marks.marked
            page = self.call("connection_inbox_get", limit=limit)
            waiting = [message["message_id"] for message in page["messages"]]
            done = waiting[: len(list(takewhile(self.is_done, page["messages"])))]
            if 0 < len(done) < len(waiting):
                limit = len(done)
                continue
            if done:
                self.call("connection_inbox_ack", receipt=page["receipt"])
                self._shown.difference_update(done)
            # Marks are also left behind by messages that were deleted.
            gone = () if page["has_more"] else marked_before.difference(waiting)
            self._marks.forget([*done, *gone])
            if not done or not page["has_more"]:
                return
            limit = LARGEST_PAGE

    def _keep_lease(self) -> None:
        # A lasting refusal ends the loop too, which reports it.
        with suppress(ClientError, OSError):
            while not self._closed.wait(HEARTBEAT_SECONDS):
                if self.lease_id:
                    self.patiently(partial(self.call, "connection_listen"))

    def _release(self, lease_id: str | None) -> None:
        try:
            self.client.call_once("connection_listen", receiver_lease_id=lease_id, release=True)
        except ClientError as error:
            if error.code != Code.RECEIVER_LEASE_EXPIRED.name:
                raise


@contextmanager
def receiving(client: Client, marks: Marks, tell: Callable[[str], None]) -> Iterator[Receiver]:
    """A receiver for the rest of the process, which releases its lease however it is asked to stop."""

    def ignore_signals() -> None:
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)

    def stop(number: int, frame: object) -> None:
        ignore_signals()
        sys.exit(130 if number == signal.SIGINT else 0)

    for each in _STOP_SIGNALS:
        if signal.getsignal(each) != signal.SIG_IGN:  # As under nohup.
            signal.signal(each, stop)
    receiver = Receiver(client, marks, tell)
    try:
        yield receiver
    finally:
        ignore_signals()
        receiver.close()
