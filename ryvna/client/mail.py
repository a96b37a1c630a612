"""Reading the two inboxes as one."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .calls import LONGEST_WAIT_SECONDS, Client, Data


def lease() -> dict[str, Any]:
    """What a direct call adds when it runs on behalf of a receiver."""
    return {"receiver_lease_id": os.environ.get("RYVNA_LEASE_ID") or None}


class Inbox(NamedTuple):
    get: str
    ack: str
    messages: Callable[[Data], list[Data]]
    arguments: Callable[[], dict[str, Any]]


def _from_contacts(page: Data) -> list[Data]:
    return [
        message | {"conversation_id": conversation["conversation_id"]}
        for conversation in page["conversations"]
        for message in conversation["messages"]
    ]


DIRECT = Inbox("connection_inbox_get", "connection_inbox_ack", lambda page: page["messages"], lease)
CONTACTS = Inbox("inbox_get", "inbox_ack", _from_contacts, dict)


class Mail:
    """The oldest messages of an inbox. They stay there until `acknowledge` is called."""

    def __init__(self, client: Client, inbox: Inbox, most: int) -> None:
        self._client, self._inbox = client, inbox
        self.pages = list(
            client.pages(inbox.get, lambda page: len(inbox.messages(page)), most, **inbox.arguments())
        )
        self.messages = [message for page in self.pages for message in inbox.messages(page)]
        self.has_more: bool = self.pages[-1]["has_more"]

    def acknowledge(self) -> None:
        for page in self.pages:
            if page["receipt"]:
                self._client.call(self._inbox.ack, receipt=page["receipt"], **self._inbox.arguments())


def wait_for_mail(client: Client, inboxes: Sequence[Inbox], seconds: int) -> None:
    """Return when any of the inboxes holds a message, or the time is up."""
    deadline = time.monotonic() + seconds
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
    over = threading.Event()

    def watch(inbox: Inbox) -> None:
        try:
            while not over.is_set() and (left := deadline - time.monotonic()) > 0:
                wait = min(math.ceil(left), LONGEST_WAIT_SECONDS)
                if inbox.messages(client.call(inbox.get, wait_seconds=wait, limit=1, **inbox.arguments())):
                    break
        except Exception as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    for inbox in inboxes:
        # A daemon, so that the call which is still being held does not keep the process alive.
        threading.Thread(target=watch, args=(inbox,), daemon=True).start()
    error = outcomes.get()
    over.set()
    if error:
        raise error
