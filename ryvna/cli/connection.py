import sys
from typing import Any

import click
import msgspec

from ..core.identity import connections
from ..core.identity.records import Actor, Connection
from ..core.wake import targets
from ..core.wake.records import Way
from .operator import data_dir_option, owner_of_account, owner_of_connection, settings
from .output import json_option, report, report_rows

_id_argument = click.argument("connection_id", metavar="ID")


@click.group()
def connection() -> None:
    """See and manage each assistant's access."""


@connection.command("list")
@click.argument("handle")
@click.option("--all", "everything", is_flag=True, help="Include the archived ones.")
@data_dir_option
@json_option
def list_connections(handle: str, everything: bool, as_json: bool) -> None:
    """List the connections of the account HANDLE."""
    with owner_of_account(handle, write=False) as owner:
        found = connections.of_account(owner.tx, owner.account.id)
        rows = [_described(owner, each) for each in found if everything or not each.archived]
    report_rows(as_json, rows, ("connection_id", "label", "alias", "state", "expires_at", "last_used_at"), "")


@connection.command("set")
@_id_argument
@click.option("--label", help="A new label.")
@click.option("--alias", help="A new alias; an empty one clears it.")
@click.option("--answer", metavar="TOPICS", help="Let it answer these topics, read-only, without asking you.")
@click.option("--ask", is_flag=True, help="Have it ask you before it answers anything.")
@data_dir_option
@json_option
def set_connection(
    connection_id: str, label: str | None, alias: str | None, answer: str | None, ask: bool, as_json: bool
) -> None:
    """Change a connection's label, alias or response policy."""
    if ask and answer is not None:
        raise click.UsageError("Give either --answer or --ask.")
    changed = None
    with owner_of_connection(connection_id) as owner:
        if label is not None:
            changed = connections.rename(owner, connection_id, label)
        if alias is not None:
            changed = connections.set_alias(owner, connection_id, alias)
        if ask or answer is not None:
            changed = connections.set_response_policy(owner, connection_id, answer)
        if changed is None:
            raise click.UsageError("Give --label, --alias, --answer or --ask.")
        described = _described(owner, changed)
    report(as_json, described, f"Changed {changed.label}.")


@connection.command()
@_id_argument
@data_dir_option
@json_option
def revoke(connection_id: str, as_json: bool) -> None:
    """End a connection's access, at once and for good."""
    with owner_of_connection(connection_id) as owner:
        described = _described(owner, connections.revoke(owner, connection_id))
    report(as_json, described, f"Revoked {described['label']}.")


@connection.command()
@_id_argument
@data_dir_option
@json_option
def archive(connection_id: str, as_json: bool) -> None:
    """Revoke a connection and hide it from lists."""
    with owner_of_connection(connection_id) as owner:
        described = _described(owner, connections.archive(owner, connection_id))
    report(as_json, described, f"Revoked and archived {described['label']}.")


@connection.command()
@_id_argument
@click.option("--email", is_flag=True, help="Mail the account's own verified address.")
@click.option(
    "--ntfy", metavar="URL", help="Post to this ntfy topic. With -, the URL is read from standard input."
)
@click.option("--webhook", metavar="URL", help="Post signed JSON here, and print the secret. It takes - too.")
@click.option("--off", is_flag=True, help="Send no more notices.")
@data_dir_option
@json_option
def wake(
    connection_id: str, email: bool, ntfy: str | None, webhook: str | None, off: bool, as_json: bool
) -> None:
    """Choose what is told when a connection has mail."""
    from ..service import urls
    from ..service.wake import wake_targets

    if email + off + (ntfy is not None) + (webhook is not None) != 1:
        raise click.UsageError("Give one of --email, --ntfy, --webhook and --off.")
    if off:
        with owner_of_connection(connection_id) as owner:
            targets.clear(owner, connection_id)
        report(as_json, {"connection_id": connection_id, "way": None}, "It gets no wake notices.")
        return
    way: Way = "email" if email else "webhook" if ntfy is None else "ntfy"
    url = ntfy or webhook or ""
    if url == "-":
        url = sys.stdin.buffer.readline().decode("utf-8-sig")
    with owner_of_connection(connection_id) as owner:
        if email and urls.running_server_sends_mail(settings()):
            secret = targets.choose(owner, connection_id, way, url, True).secret
        else:
            secret = wake_targets.choose(settings(), owner, connection_id, way, url, by_operator=True).secret
    text = f"Its notices go by {way}." + (
        f" The signing secret is shown only now:\n{secret}" if secret else ""
    )
    report(as_json, {"connection_id": connection_id, "way": way, "secret": secret or None}, text)


def _described(owner: Actor, found: Connection) -> dict[str, Any]:
    names = ("label", "alias", "scopes", "archived", "created_at", "expires_at")
    return {
        "connection_id": found.id,
        **{name: getattr(found, name) for name in names},
        "state": found.state(owner.now),
        "response_policy": msgspec.structs.asdict(found.response_policy),
        "last_used_at": connections.LAST_USED.get(owner.tx, (found.id,)),
    }
