import io
import sys
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import asdict

from ..core import erasure
from ..core.identity import accounts, joining, links, passwords, suspension
from ..core.identity.records import Account, as_owner
from ..service import cleanup
from ..service.folder import open_blobs, open_store
from .operator import data_dir_option, explaining_store_errors, owner_of_account, settings, transaction
from .output import json_option, report, report_rows, table
from .setup_link import report_link

password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input."
)


@click.group()
def account() -> None:
    """Make and manage accounts: one for each person."""


@account.command()
@click.argument("handle")
@click.option("--email", required=True, help="The person's e-mail address.")
@click.option("--name", help="The name that contacts see. The handle by default.")
@click.option("--admin", is_flag=True, help="Make the person an administrator.")
@password_option
@data_dir_option
@json_option
def create(
    handle: str, email: str, name: str | None, admin: bool, password_stdin: bool, as_json: bool
) -> None:
    """Make an account, and the store if there is none. On a terminal it asks for a password."""
    password_hash, now = _new_password_hash(password_stdin), datetime.now(UTC)
    with transaction(create=True) as tx:
        made = accounts.create(tx, now, handle, email, name, admin, verified=True)
        if password_hash:
            passwords.store(as_owner(tx, now, made), password_hash)
    advice = "" if password_hash else " It has no password: `ryvna account reset-password` gives it one."
    report(as_json, _described(made), f"Made the account {made.handle}.{advice}")


@account.command()
@click.option("--email", help="The address that the account will have. The person chooses by default.")
@click.option("--admin", is_flag=True, help="Make the person an administrator.")
@data_dir_option
@json_option
def invite(email: str | None, admin: bool, as_json: bool) -> None:
    """Print a link with which one person can make an account."""
    now = datetime.now(UTC)
    with transaction() as tx:
        path = joining.invite(tx, now, email, admin)
    report_link(as_json, "invitation", path, now, "Give this link to the person you are inviting.")


@account.command("reset-password")
@click.argument("handle")
@password_option
@click.option("--link", is_flag=True, help="Print a link for choosing one, as is done without a terminal.")
@data_dir_option
@json_option
def reset_password(handle: str, password_stdin: bool, link: bool, as_json: bool) -> None:
    """Give an account a new password, and sign its browsers out."""
    if link and password_stdin:
        raise click.UsageError("Give --password-stdin or --link, not both.")
    with transaction(write=False) as tx:
        accounts.named(tx, handle)
    if not link and (password_hash := _new_password_hash(password_stdin)):
        with owner_of_account(handle) as owner:
            passwords.change(owner, password_hash)
        report(as_json, _described(owner.account), f"Changed the password of {owner.account.handle}.")
        return
    with owner_of_account(handle) as owner:
        path = links.issue(owner.tx, owner.now, "reset", account_id=owner.account.id)
    report_link(as_json, "reset", path, owner.now, f"{owner.account.handle} can choose a password here.")


@account.command()
@click.argument("handle")
@data_dir_option
@json_option
def suspend(handle: str, as_json: bool) -> None:
    """Shut out a person and their assistants at once. Nothing is deleted."""
    with owner_of_account(handle) as owner:
        changed = suspension.suspend(owner)
    report(as_json, _described(changed), f"Suspended {changed.handle}.")


@account.command()
@click.argument("handle")
@data_dir_option
@json_option
def reactivate(handle: str, as_json: bool) -> None:
    """Let a suspended account back in, with the credentials that it had."""
    with owner_of_account(handle) as owner:
        changed = suspension.reactivate(owner)
    report(as_json, _described(changed), f"Reactivated {changed.handle}.")


@account.command("list")
@data_dir_option
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts."""
    with transaction(write=False) as tx:
        rows = [_described(found) for found in accounts.everyone(tx)]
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


def _new_password_hash(from_stdin: bool) -> str | None:
    if sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    elif from_stdin:
        password = io.TextIOWrapper(sys.stdin.buffer, "utf-8").read(2 * passwords.LONGEST)
    else:
        return None
    from ..service.identity.hashing import hash_password

    return hash_password(password)


@account.command()
@click.argument("handle")
@click.confirmation_option(prompt="This erases the account and all that it holds, for good. Go on?")
@data_dir_option
def delete(handle: str) -> None:
    """Erase an account. Its handle is never used again."""
    with owner_of_account(handle) as owner:
        erasure.begin(owner)
    folder = settings().folder
    with explaining_store_errors(), open_store(folder) as store:
        cleanup.finish_erasing(store, open_blobs(folder))
    click.echo(f"Deleted the account {handle}.")


def _described(found: Account) -> dict[str, Any]:
    names = ("handle", "email", "display_name", "admin", "suspended", "created_at")
    return {"account_id": found.id} | {name: getattr(found, name) for name in names}
