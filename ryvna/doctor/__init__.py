"""The checks of `ryvna doctor`. Each yields findings, and one that fails does not stop the others."""

from collections.abc import Callable, Iterator

from ryvna_storage import StoreError

from ..core.errors import RyvnaError
from ..service.settings import Settings
from . import data, disk, gateway, mail, network
from .findings import Finding, problem

_CHECKS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "data folder": data.store,
    "permissions": disk.permissions,
    "free space": disk.free_space,
    "sync time": disk.sync_time,
    "file system": disk.file_system,
    "clock": data.clock,
    "backups": data.last_backup,
    "search model": data.search_model,
    "port": network.port,
    "public URL": network.public_url,
    "certificate": network.certificate,
    "mail": mail.mail,
    "gateway": gateway.servers,
}


def examine(settings: Settings) -> Iterator[Finding]:
    for subject, check in _CHECKS.items():
        try:
            yield from check(settings)
        except RyvnaError as error:
            yield problem(subject, error.message, "Correct that, and run doctor again.")
        except StoreError as error:
            yield problem(subject, str(error), "See to the store first, and run doctor again.")
        except OSError as error:
            yield problem(
                subject, f"{error}.", "Check that path, and run doctor as the user that runs Ryvna."
            )
