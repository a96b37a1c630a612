"""`inbox --watch`: the receiver of the command line's own key, and running a command for each message."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from . import profile
from .calls import Client, Data
from .errors import ClientError
from .marks import Marks
from .receiver import Receiver, receiving

MOST_FAILURES = 3
PAUSE_SECONDS = 0.5
# How long a command gets to tidy up, once the watcher is stopped.
PARTING_SECONDS = 2


@contextmanager
def watching(client: Client, tell: Callable[[str], None]) -> Iterator[Receiver]:
    """A wrong URL, a bad key or another receiver fails at the start. Later, such things are waited out."""
    name = hashlib.sha256(client.credential["authorization"].encode()).hexdigest()[:16]
    path = profile.default_path().with_name(f"watch-{name}.marks")
    in_use = "Another `ryvna inbox --watch` is running with this key. Stop it, or use another key."
    with profile.locked(path, in_use), receiving(client, Marks(path), tell) as receiver:
        client.retrying(receiver.take_lease)
        yield receiver


def respond(receiver: Receiver, command: str, tell: Callable[[str], None]) -> None:
    # One at a time, so that none has been deleted, nor the policy changed, while earlier commands ran.
    for message in receiver.messages(at_once=1):
        _handle(receiver, command, message, tell)
        receiver.mark(message["message_id"])


def _handle(receiver: Receiver, command: str, message: Data, tell: Callable[[str], None]) -> None:
    message_id, failures = message["message_id"], 0
    while True:
        lease_id = receiver.patiently(receiver.take_lease)
        status = _run(command, message, {"RYVNA_URL": receiver.client.origin, "RYVNA_LEASE_ID": lease_id})
        if status == 0:
            return
        time.sleep(PAUSE_SECONDS)
        if not receiver.patiently(partial(_is_unanswered, receiver, message_id)):
            tell(f"The command failed on {message_id}, but that is answered or gone, so it is not run again.")
            return
        # A command whose lease ended under it had no way to reply.
        if receiver.lease_id == lease_id:
            failures += 1
        if failures == MOST_FAILURES:
            raise ClientError(
                f"The command failed {MOST_FAILURES} times on {message_id}, last with status {status}. "
                "The message is still in the inbox."
            )


def _is_unanswered(receiver: Receiver, message_id: str) -> bool:
    after = None
    while messages := receiver.peek(after_message_id=after)["messages"]:
        for message in messages:
            # All before it are done, but their acknowledgement may still be owed.
            if not receiver.is_done(message):
                return bool(message["message_id"] == message_id)
        after = messages[-1]["message_id"]
    return False


def _run(command: str, message: Data, variables: dict[str, str]) -> int:
    """The shell sees only the person's own command line."""
    with subprocess.Popen(
        command, shell=True, stdin=subprocess.PIPE, env=os.environ | variables, start_new_session=True
    ) as process:
        try:
            process.communicate(f"{json.dumps(message)}\n".encode())
        except BaseException:
            _end(process)
            raise
    return process.returncode


def _end(process: subprocess.Popen[bytes]) -> None:
    """Stop the shell and what it started, which may outlive it."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # Either means that none is left.
            os.killpg(process.pid, signal.SIGTERM)
            deadline = time.monotonic() + PARTING_SECONDS
            while time.monotonic() < deadline:
                time.sleep(0.02)
                process.poll()
                os.killpg(process.pid, 0)
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
