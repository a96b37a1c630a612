import click

from ..core.identity import pairing as rules
from ..core.identity import scopes
from ..service.urls import server_url
from .operator import data_dir_option, owner_of_account, settings
from .output import json_option, report


@click.group()
def pairing() -> None:
    """Give another machine a key without copying the key."""


@pairing.command()
@click.argument("handle")
@click.option("--label", required=True, help="A name for the new connection.")
@click.option("--read-only", is_flag=True, help="Give only the scopes that read.")
@data_dir_option
@json_option
def create(handle: str, label: str, read_only: bool, as_json: bool) -> None:
    """Make a pending connection to the account HANDLE, and print its one-time secret."""
    with owner_of_account(handle) as owner:
        made, secret = rules.begin(owner, label, scopes.READ_ONLY if read_only else scopes.FULL_ACCESS)
    report(
        as_json,
        {"pairing_secret": secret, "connection_id": made.id, "expires_at": made.expires_at},
        f"{secret}\n\nWithin ten minutes, paste it into this on the other machine:\n\n"
        f"  ryvna pair --url {server_url(settings())}",
    )
