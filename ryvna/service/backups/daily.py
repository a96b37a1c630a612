"""With RYVNA_BACKUP_DIR, the server runs `ryvna backup` once a day."""

import logging
from datetime import datetime, timedelta
from functools import partial

import trio

from ryvna_storage import StoreError

from ...core import backups
from ..program import own_command
from ..service import Service
from ..settings import Settings

log = logging.getLogger(__name__)

EVERY = timedelta(days=1)
AFTER_FAILURE = timedelta(hours=1)


def due_at(service: Service) -> datetime:
    with service.store.read() as tx:
        last = backups.last_daily(tx)
    # One that lies in the future was dated by a wrong clock.
    if last is None or last.folder != service.settings.backup_dir or last.at > service.clock():
        return service.clock()
    return last.at + _pause_after(last)


async def run(service: Service) -> None:
    failure = await _attempt(service.settings)
    attempt = backups.Daily(service.clock(), service.settings.backup_dir, failure)
    try:
        await service.writer.write(partial(backups.note_daily, attempt=attempt))
    except StoreError:
        # It would still look due, and a run of new backups would push out the older days.
        await trio.sleep(_pause_after(attempt).total_seconds())


def _pause_after(attempt: backups.Daily) -> timedelta:
    return AFTER_FAILURE if attempt.failure else EVERY


async def _attempt(settings: Settings) -> str | None:
    """Why no backup was made, if none was."""
    command = own_command("backup", "--daily", "--data-dir", settings.data_dir, "--", settings.backup_dir)
    try:
        done = await trio.run_process(command, capture_stdout=True, capture_stderr=True, check=False)
    except OSError as error:
        log.error("The daily backup could not be started: %s", error)
        return f"It could not be started: {error.strerror}."
    if not done.returncode:
        return None
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
    said = said or f"It ended with status {done.returncode}."
    log.error("The daily backup: %s", said)
    # One of damaged data is made and reported all the same, and another in an hour would be no better.
    return None if done.stdout else said
