from datetime import UTC, datetime

import click

from ..core.errors import RyvnaError
from ..core.files import trash as file_trash
from ..core.identity import accounts
from ..core.identity.records import as_owner
from ..core.memory import owner as memory_trash
from ..core.quotas import usage_of
from ..service.cleanup import remove_some_blobs
from ..service.folder import open_blobs, open_store
from .operator import data_dir_option, explaining_store_errors, settings
from .output import json_option, report


@click.command()
@click.argument("handle")
@data_dir_option
@json_option
def cleanup(handle: str, as_json: bool) -> None:
    """Empty an account's trash of memories and files, for good."""
    folder, began = settings().folder, datetime.now(UTC)
    with explaining_store_errors(), open_store(folder) as store:
        with store.read() as tx:
            account = accounts.named(tx, handle)
            before = usage_of(tx, account.id)
        refusal = None
        for step in (memory_trash.empty_trash_step, file_trash.empty_trash_step):
            more = True
            try:
                while more:
                    with store.write() as tx:
                        more = step(as_owner(tx, datetime.now(UTC), account), began)
            except RyvnaError as error:
                refusal = error
        while remove_some_blobs(store, open_blobs(folder)):
            pass
        with store.read() as tx:
            used = usage_of(tx, account.id).storage_bytes
    if refusal:
        raise refusal
    freed = max(0, before.storage_bytes - used)
    data = {"freed_bytes": freed, "storage_bytes": used}
    report(as_json, data, f"Emptied the trash. That freed {freed:,} bytes, and {used:,} are in use.")
