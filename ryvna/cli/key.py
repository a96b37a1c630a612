from datetime import timedelta

import click

from ..core.identity import connections, credentials, scopes
from ..service.urls import MCP_PATH, server_url
from .operator import data_dir_option, owner_of_account, settings
from .output import json_option, report


@click.group()
def key() -> None:
    """Make API keys: one for each assistant."""


@key.command()
@click.argument("handle")
@click.option("--label", help="A name for the new connection, such as 'Claude Code on the laptop'.")
@click.option("--reconnect", metavar="ID", help="Instead, replace the credentials of this connection.")
@click.option("--alias", help="A short name that other assistants write as @alias.")
@click.option("--read-only", is_flag=True, help="Give only the scopes that read.")
@click.option("--scopes", "scope_list", metavar="A,B", help="Give only these scopes.")
@click.option(
    "--days",
    type=click.IntRange(0, 36_500),
    default=credentials.KEY_TERM.days,
    show_default=True,
    help="How long the key lasts; 0 for ever.",
)
@data_dir_option
@json_option
def create(
    handle: str,
    label: str | None,
    reconnect: str | None,
    alias: str | None,
    read_only: bool,
    scope_list: str | None,
    days: int,
    as_json: bool,
) -> None:
    """Make a connection to the account HANDLE, and print its key."""
    if read_only and scope_list is not None:
        raise click.UsageError("Give either --read-only or --scopes.")
    listed = None if scope_list is None else scope_list.replace(",", " ").split()
    granted = scopes.READ_ONLY if read_only else listed
    with owner_of_account(handle) as owner:
        expires_at = owner.now + timedelta(days=days) if days else None
        if reconnect is not None and label is None:
            made = connections.reconnect(owner, reconnect, granted, expires_at)
        elif label is not None and reconnect is None:
            made = connections.create(
                owner, label, scopes.FULL_ACCESS if granted is None else granted, expires_at
            )
        else:
            raise click.UsageError("Give either --label, for a new connection, or --reconnect.")
        if alias is not None:
            connections.set_alias(owner, made.id, alias)
        api_key = credentials.issue_key(owner.tx, made)
    mcp_url = server_url(settings()) + MCP_PATH
    report(
        as_json,
        {"api_key": api_key, "connection_id": made.id, "expires_at": expires_at, "mcp_url": mcp_url},
        f"""\
Key         {api_key}
Connection  {made.id} ({made.label})
Expires     {f"{expires_at:%Y-%m-%d}" if expires_at else "never"}
MCP URL     {mcp_url}

The key is shown only now. With it in the variable RYVNA_API_KEY, this connects Claude Code:

  claude mcp add --transport http --scope user ryvna {mcp_url} \\
    --header 'Authorization: Bearer ${{RYVNA_API_KEY}}'""",
    )
