"""With RYVNA_BACKUP_DIR, the server runs `ryvna backup` once a day."""

import logging
from datetime import datetime, timedelta
from functools import partial

import trio

from ...core import backups
from ..program import own_command
from ..service import Service

log = logging.getLogger(__name__)

EVERY = timedelta(days=1)
AFTER_FAILURE = timedelta(hours=1)


def due_at(service: Service) -> datetime:
    with service.store.read() as tx:
        last = backups.last_daily(tx)
    # One that lies in the future was dated by a wrong clock.
    if last is None or last.folder != service.settings.backup_dir or last.at > service.clock():
        return service.clock()
    return last.at + (AFTER_FAILURE if last.failure else EVERY)


async def run(service: Service) -> None:
    settings = service.settings
    command = own_command("backup", "--daily", "--data-dir", settings.data_dir, "--", settings.backup_dir)
    done = await trio.run_process(command, capture_stdout=True, capture_stderr=True, check=False)
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
    failure = (said or f"It ended with status {done.returncode}.") if done.returncode else None
    if failure:
        log.error("The daily backup failed. %s", failure)
    attempt = backups.Daily(service.clock(), settings.backup_dir, failure)
    await service.writer.write(partial(backups.note_daily, attempt=attempt))
