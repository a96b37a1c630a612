from datetime import UTC, datetime
from typing import Any

import click

from ..core.identity import accounts
from ..core.identity.records import ACCOUNTS, Account
from .operator import data_dir_option, transaction
from .output import json_option, report, report_rows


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


def _described(found: Account) -> dict[str, Any]:
    names = ("handle", "email", "display_name", "admin", "suspended", "created_at")
    return {"account_id": found.id} | {name: getattr(found, name) for name in names}
