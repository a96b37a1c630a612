import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from ryvna_storage import Transaction

from ..core.gateway import grants
from ..core.gateway.danger import DEFAULT_TIER
from ..core.gateway.records import GRANTS, Tier
from ..core.gateway.states import STATES, State
from ..core.identity import connections
from ..core.identity.records import ACCOUNTS
from ..service.folder import is_served
from ..service.gateway import config_files, editing, entries
from ..service.gateway.config import ServerConfig, Transport
from ..service.gateway.resolving import SECRET_NAME, resolve
from .operator import data_dir_option, owner_of_connection, settings, transaction
from .output import json_option, report

_name_argument = click.argument("name")


@click.group()
def mcp() -> None:
    """List other MCP servers once, and grant them to assistants."""


@mcp.command("list")
@data_dir_option
@json_option
def list_servers(as_json: bool) -> None:
    """Show each server's transport, state, tools and grants."""
    folder = settings().folder
    servers = config_files.load(folder).servers
    running = is_served(folder)
    states: dict[str, State] = {}
    granted: list[tuple[str, dict[str, str]]] = []
    if (folder / "store").exists():
        with transaction(write=False) as tx:
            states = {each.server: each for each in STATES.scan(tx) if running}
            granted = list(_granted(tx))
    rows = [
        _described(server, states.get(name), running)
        | {"granted": [whom for each, whom in granted if each == name]}
        for name, server in servers.items()
    ]
    lines = [line for row in rows for line in _lines(row)] or ["No servers. `ryvna mcp add` lists one."]
    if rows and not running:
        lines.append("Ryvna is not running, so no server is. `ryvna doctor` tries each.")
    report(as_json, rows, "\n".join(lines))


@mcp.command()
@_name_argument
@click.option("--command", help="The program to run, without its arguments.")
@click.option("--arg", "args", multiple=True, help="An argument for it. Repeat for each.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for it: 'TOKEN=${MY_TOKEN}'.")
@click.option("--url", help="The URL of a remote server.")
@click.option("--header", multiple=True, metavar="NAME:VALUE", help="As 'Authorization: Bearer ${MY_TOKEN}'.")
@click.option("--transport", type=click.Choice(get_args(Transport)), help="Usually not needed.")
@click.option("--tier", type=click.Choice(get_args(Tier)), help="The tier of its tools.  [default: t2]")
@click.option("--timeout", type=float, metavar="SECONDS", help="How long a call may take.  [default: 120]")
@click.option("--on-first-use", is_flag=True, help="Do not connect when Ryvna starts.")
@data_dir_option
@json_option
def add(name: str, as_json: bool, **given: Any) -> None:
    """List a server in ryvna.toml. A running Ryvna takes it up."""
    written = {key: given[key] for key in ("command", "args", "url", "transport")} | {
        "env": _pairs("--env", given["env"], "="),
        "headers": _pairs("--header", given["header"], ":"),
        "tier_override": given["tier"],
        "timeout_secs": given["timeout"],
        "auto_connect": not given["on_first_use"],
    }
    entry = entries.parse(name, written, "this command")
    folder = settings().folder
    # The transaction keeps other edits out, and its end tells a running server.
    with transaction(create=True) as tx:
        editing.add(folder, name, entry)
        grants.end_for_server(tx, name)
    server = resolve(name, entry, folder)
    problem = f"{server.problem} Set it where Ryvna runs." if server.problem else _likely_slip(server)
    note = f"\n{problem}" if problem else ""
    text = f"Added {name}. To let an assistant use it: ryvna mcp grant {name} CONNECTION_ID{note}"
    report(as_json, {"name": name, "problem": server.problem or problem}, text)


@mcp.command()
@_name_argument
@data_dir_option
@json_option
def remove(name: str, as_json: bool) -> None:
    """Take a server off the list, and end its grants."""
    folder = settings().folder
    if not folder.exists():
        raise editing.no_such_server()
    with transaction(create=True) as tx:
        editing.remove(folder, name)
        grants.end_for_server(tx, name)
    report(as_json, {"name": name}, f"Removed {name}.")


@mcp.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_dir_option
@json_option
def import_servers(file: Path, as_json: bool) -> None:
    """List the servers of another client's JSON file, or of Ryvos's config.toml."""
    with transaction(create=True) as tx:
        added, skipped = editing.take_from(settings().folder, file)
        for name in added:
            grants.end_for_server(tx, name)
    lines = [f"Added {name}." for name in added] + [f"Skipped {name}: {why}" for name, why in skipped.items()]
    report(as_json, {"added": added, "skipped": skipped}, "\n".join(lines) or f"{file} lists no servers.")
    if skipped:
        raise click.ClickException(f"{len(skipped)} of {len(added) + len(skipped)} servers were not added.")


@mcp.command()
@_name_argument
@click.argument("connection_id")
@data_dir_option
@json_option
def grant(name: str, connection_id: str, as_json: bool) -> None:
    """Let a connection use a server's tools."""
    with owner_of_connection(connection_id) as owner:
        if name not in config_files.listed(settings().folder):
            raise editing.no_such_server()
        grants.grant(owner, connection_id, name)
    report(as_json, {"name": name, "connection_id": connection_id}, f"Granted {name} to {connection_id}.")


@mcp.command()
@_name_argument
@click.argument("connection_id")
@data_dir_option
@json_option
def ungrant(name: str, connection_id: str, as_json: bool) -> None:
    """Take a server from a connection, with all that its owner allowed."""
    with owner_of_connection(connection_id) as owner:
        had = grants.ungrant(owner, connection_id, name)
        if not had and name not in config_files.listed(settings().folder):
            raise editing.no_such_server()
    text = f"Took {name} from {connection_id}." if had else f"{connection_id} had no grant of {name}."
    report(as_json, {"name": name, "connection_id": connection_id, "was_granted": had}, text)


def _likely_slip(server: ServerConfig) -> str | None:
    """No more than a warning, since Ryvna may run with another PATH."""
    if server.transport != "stdio":
        return None
    for word in (server.command, *server.args) if os.sep in server.command else server.args:
        if os.path.lexists(word) and not os.path.lexists(Path("/", word)):
            return f"It starts in /, where there is no {word}. If that is a path, remove it and give the full one."
    if not shutil.which(server.command, path=server.env.get("PATH")):
        return (
            "Its program is not found from here. --command takes the program alone, and --arg each argument."
        )
    return None


def _pairs(option: str, given: Sequence[str], separator: str) -> dict[str, str]:
    pairs = {}
    for each in given:
        name, found, value = (part.strip() for part in each.partition(separator))
        if not found:
            raise click.UsageError(f"{option} takes NAME{separator}VALUE.")
        if SECRET_NAME.search(name) and "${" not in value:
            raise click.UsageError(
                f"{option} {name} looks like a secret, which must not be an argument."
                " Write ${VAR} in single quotes, or put the value in ryvna.toml."
            )
        pairs[name] = value
    return pairs


def _granted(tx: Transaction) -> Iterator[tuple[str, dict[str, str]]]:
    for account in ACCOUNTS.scan(tx):
        labels = {each.id: each.label for each in connections.of_account(tx, account.id)}
        for each in GRANTS.scan(tx, (account.id,)):
            whom = each.connection_id
            yield each.server, {"connection_id": whom, "label": labels[whom], "account": account.handle}


def _described(server: ServerConfig, state: State | None, running: bool) -> dict[str, Any]:
    """Neither command nor URL, since they may hold secrets."""
    return {
        "name": server.name,
        "transport": server.transport,
        "tier": server.tier_override or DEFAULT_TIER,
        "state": state.state if state else "unknown" if running else "stopped",
        "since": state and state.since,
        "detail": state.detail if state else server.problem or "",
        "tools": state.tools if state else (),
        "left_out": dict(state.left_out) if state else {},
    }


def _lines(row: dict[str, Any]) -> Iterator[str]:
    yield f"{row['name']} ({row['transport']}, {row['tier']}): {row['state']}. {row['detail']}".rstrip()
    if row["tools"]:
        yield f"  Tools: {', '.join(row['tools'])}"
    for tool, why in row["left_out"].items():
        yield f"  Left out: {tool}: {why}"
    granted = (f"{each['label']} of {each['account']} ({each['connection_id']})" for each in row["granted"])
    yield f"  Granted to: {', '.join(granted) or 'nobody'}"
