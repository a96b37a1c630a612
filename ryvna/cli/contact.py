import click

from ..core.contacts import relations
from ..core.identity import accounts
from ..core.identity.records import as_owner
from .operator import data_dir_option, owner_of_account


@click.group()
def contact() -> None:
    """Let two people write to each other."""


@contact.command()
@click.argument("handle")
@click.argument("other")
@data_dir_option
def add(handle: str, other: str) -> None:
    """Make two accounts each other's contacts."""
    with owner_of_account(handle) as one:
        relations.introduce(one, as_owner(one.tx, one.now, accounts.named(one.tx, other)))
    click.echo(f"{handle} and {other} are contacts.")


@contact.command()
@click.argument("handle")
@click.argument("other")
@data_dir_option
def remove(handle: str, other: str) -> None:
    """End a contact and its shares. The history stays."""
    with owner_of_account(handle) as one:
        relations.remove(one, other)
    click.echo(f"{handle} and {other} are not contacts.")
