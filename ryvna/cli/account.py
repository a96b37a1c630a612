from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import asdict

from ..core.identity import accounts
from ..core.identity.records import ACCOUNTS, Account
from .operator import data_dir_option, owner_of_account, transaction
from .output import json_option, report, report_rows, table


@click.group()
def account() -> None:
    """Make and manage accounts: one for each person."""


@account.command()
@click.argument("handle")
@click.option("--email", required=True, help="The person's e-mail address.")
@click.option("--name", help="The name that contacts see. The handle by default.")
@click.option("--admin", is_flag=True, help="Make the person an administrator.")
@data_dir_option
@json_option
def create(handle: str, email: str, name: str | None, admin: bool, as_json: bool) -> None:
    """Make an account, and the store if there is none."""
    with transaction(create=True) as tx:
        made = accounts.create(tx, datetime.now(UTC), handle, email, name, admin)
    report(as_json, _described(made), f"Made the account {made.handle}.")


@account.command("list")
@data_dir_option
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts."""
    with transaction(write=False) as tx:
        rows = [_described(found) for found in ACCOUNTS.scan(tx)]
    columns = ("handle", "email", "admin", "suspended", "account_id")
    report_rows(as_json, rows, columns, "No accounts yet. `ryvna account create` makes one.")


@account.command()
@click.argument("handle")
@click.option("--set", "changes", metavar="NAME=N", multiple=True, help="Change a limit. May be repeated.")
@data_dir_option
@json_option
def limits(handle: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Show or change an account's limits."""
    try:
        wanted = {name: int(value) for name, value in (change.split("=") for change in changes)}
    except ValueError:
        raise click.UsageError(
            "Write --set NAME=N with a whole number, as in storage_bytes=20_000_000_000."
        ) from None
    with owner_of_account(handle, write=bool(wanted)) as owner:
        current = asdict((accounts.set_limits(owner, wanted) if wanted else owner.account).limits)
    rows = [{"limit": name, "value": f"{value:,}"} for name, value in current.items()]
    report(as_json, current, table(rows, ("limit", "value")))


def _described(found: Account) -> dict[str, Any]:
    names = ("handle", "email", "display_name", "admin", "suspended", "created_at")
    return {"account_id": found.id} | {name: getattr(found, name) for name in names}
