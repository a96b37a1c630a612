"""What the data folder holds, and what that says of the clock and the backups."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ryvna_storage import StoreError, StoreMissing, Transaction

from ..core import backups
from ..core.activity import ACTIVITY
from ..core.errors import RyvnaError
from ..core.identity.records import ACCOUNTS
from ..service.folder import open_store
from ..service.model import model_files
from ..service.settings import Settings
from .findings import Finding, ok, problem, warning

# No clock that is right can be earlier.
RELEASED = datetime(2027, 1, 1, tzinfo=UTC)
_DRIFT = timedelta(minutes=5)


def store(settings: Settings) -> Iterator[Finding]:
    try:
        with open_store(settings.folder):
            yield ok("data folder", settings.data_dir)
    except StoreMissing:
        advice = "Check --data-dir and RYVNA_DATA_DIR, or run `ryvna serve`."
        yield warning("data folder", f"There is no store in {settings.folder}.", advice)


def clock(settings: Settings) -> Iterator[Finding]:
    now, newest = datetime.now(UTC), RELEASED
    with _reading(settings) as tx:
        if tx:
            latest = (ACTIVITY.first(tx, (each.id,), reverse=True) for each in ACCOUNTS.scan(tx))
            newest = max([newest, *(entry.at for entry in latest if entry)])
    if now + _DRIFT < newest:
        what = "this release" if newest == RELEASED else "the newest record"
        message = f"It is {_shown(now)}, which is before {what} ({_shown(newest)})."
        yield problem(
            "clock", message, "Keys and links expire by the clock. Set it: timedatectl set-ntp true"
        )
    else:
        yield ok("clock", f"It is {_shown(now)}.")


def last_backup(settings: Settings) -> Iterator[Finding]:
    with _reading(settings) as tx:
        if not tx:
            return
        last, is_old, failure = backups.standing(tx, datetime.now(UTC), settings.backup_dir or None)
    advice = "Run `ryvna backup DIR`, or run the server with RYVNA_BACKUP_DIR for one every day."
    if failure:
        yield problem(
            "backups", f"The daily backup failed. {failure}", "Correct that. It is tried again each hour."
        )
    elif not last:
        yield warning("backups", "There is none.", advice)
    elif last.damaged:
        yield problem(
            "backups", "The last one found damaged data.", "Run `ryvna check`, and keep the older backups."
        )
    elif is_old:
        yield warning("backups", f"The last one is from {_shown(last.at)}.", advice)
    elif not Path(last.path).exists():
        yield warning("backups", f"{last.path} is not there now.", "Mount its disk, or make another backup.")
    elif Path(last.path).stat().st_dev == settings.folder.stat().st_dev:
        yield warning("backups", f"{last.path} is on the same disk as the data.", "Back up to another disk.")
    else:
        yield ok("backups", f"The last one is from {_shown(last.at)}.")


def search_model(settings: Settings) -> Iterator[Finding]:
    try:
        installed = model_files.is_installed(settings.folder)
    except RyvnaError as error:
        yield problem("search model", error.message, "Run: ryvna search install")
    else:
        absent = "There is none, so search goes by words alone. `ryvna search install` adds meaning."
        yield ok("search model", "It is intact." if installed else absent)


@contextmanager
def _reading(settings: Settings) -> Iterator[Transaction | None]:
    """None if the store will not open, which `store` reports."""
    with ExitStack() as stack:
        tx = None
        with suppress(StoreError):
            tx = stack.enter_context(stack.enter_context(open_store(settings.folder)).read())
        yield tx


def _shown(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"
