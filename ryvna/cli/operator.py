"""What the commands that work on the data folder share. They may run while the server does."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from ryvna_storage import StoreError, Transaction

from ..core.identity import accounts, connections
from ..core.identity.records import Actor, as_owner
from ..service.folder import open_store
from ..service.settings import Settings, data_folder, load_settings

data_dir_option = click.option(
    "--data-dir",
    metavar="DIR",
    help="The data folder.",
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(data_dir=value),
)


def chosen_folder() -> Path:
    """Found without reading the settings in it, which may be what is broken."""
    context = click.get_current_context()
    return data_folder(context.meta.get("data_dir") or context.find_root().params["data_dir"])


def settings(**flags: Any) -> Settings:
    return load_settings(data_dir=str(chosen_folder()), **flags)


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def transaction(*, write: bool = True, create: bool = False) -> Iterator[Transaction]:
    with (
        explaining_store_errors(),
        open_store(settings().folder, create=create) as store,
        store.write() if write else store.read() as tx,
    ):
        yield tx


@contextmanager
def owner_of_account(handle: str, *, write: bool = True) -> Iterator[Actor]:
    with transaction(write=write) as tx:
        yield as_owner(tx, datetime.now(UTC), accounts.named(tx, handle))


@contextmanager
def owner_of_connection(connection_id: str) -> Iterator[Actor]:
    with transaction() as tx:
        yield as_owner(tx, datetime.now(UTC), connections.account_of(tx, connection_id))
