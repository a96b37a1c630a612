import functools
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import click

from ..client import profile
from ..client.access import origin_of
from ..client.calls import Client
from ..client.channel import saved
from ..client.errors import ClientError
from ..client.marks import Marks
from ..client.receiver import receiving
from ..service.program import lasting_command
from .output import json_option, printable, report
from .quoting import one_line

NAME = "ryvna-channel"


@click.group()
def channel() -> None:
    """Bring direct messages into a running Claude Code session."""


def _with_profile(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the option --config, and the profile's path as its first argument."""

    @click.option(
        "--config",
        metavar="PROFILE",
        type=click.Path(path_type=Path, dir_okay=False, readable=False),
        default="~/.ryvna/claude-channel.json",
        show_default=True,
        help="The profile.",
    )
    @functools.wraps(command)
    def run(config: Path, **options: Any) -> None:
        try:
            command(config.expanduser().absolute(), **options)
        except ClientError as error:
            raise click.ClickException(str(error)) from None

    return run


@channel.command()
@click.option("--url", required=True, envvar="RYVNA_URL", metavar="URL", help="The server's base or MCP URL.")
@click.option("--replace", is_flag=True, help="Sign in anew, to the same account.")
@click.option("--key-stdin", is_flag=True, help="Use an API key from standard input instead of a browser.")
@json_option
@_with_profile
def login(path: Path, url: str, replace: bool, key_stdin: bool, as_json: bool) -> None:
    """Sign the channel in, as a connection of its own."""
    from ..client.channel.login import by_oauth, log_in

    def show(link: str) -> None:
        click.echo(printable(f"Open this in a browser on this machine:\n\n{link}\n"), err=as_json)

    def get_access(client: Client) -> tuple[str, saved.Grant | None]:
        return (_key(), None) if key_stdin else by_oauth(client, show)

    old, new = log_in(path, origin_of(url), replace, get_access)
    text = f"Signed in as {new.handle}, connection {new.connection_id}. The profile is {path}."
    if old and old.connection_id != new.connection_id:
        text += (
            f"\nThe old connection, {old.connection_id}, keeps its alias and mail. Revoke it if it is active."
        )
    report(as_json, new.public() | {"profile": str(path)}, text)


def _key() -> str:
    if sys.stdin.isatty():
        key = str(click.prompt("API key", hide_input=True, err=True)).strip()
    else:
        key = sys.stdin.buffer.read(1000).decode("utf-8-sig").strip()
    if not re.fullmatch("[!-~]+", key):
        raise ClientError("Standard input must hold one API key, from `ryvna key create`, and nothing else.")
    return key


@channel.command()
@json_option
@_with_profile
def doctor(path: Path, as_json: bool) -> None:
    """Check the profile on disk, without changing it or calling the server."""
    found = saved.load(path)
    marked = len(Marks(saved.marks_path(path)).marked)
    permissions = "private" if os.name == "posix" else "unchecked (Windows access lists are not read)"
    about = {"profile": str(path), "permissions": permissions} | found.public() | {"marked": marked}
    report(as_json, about, _listed(about))


@channel.command()
@json_option
@_with_profile
def status(path: Path, as_json: bool) -> None:
    """Ask the server who the channel is, whether it is listening, and what is waiting."""
    saved.load(path)
    with ExitStack() as stack:
        running = True
        with suppress(profile.InUse):
            stack.enter_context(profile.locked(path, saved.in_use(path)))
            running = False
        client = stack.enter_context(closing(saved.SignedIn(path, may_renew=not running)))
        me = client.call("account_get")
        connection = me["connection"]
        if connection["connection_id"] != client.saved.connection_id:
            raise ClientError(
                f"{path} names another connection than its key's. Run `{client.login_command()}`."
            )
        (listed,) = client.call("connections_list", name=connection["connection_id"])["connections"]
    about = client.saved.public() | {
        "handle": me["account"]["handle"],
        "label": connection["label"],
        "response_policy": connection["response_policy"]["mode"],
        "running": running,
        "listening": listed["receiver"]["online"],
        "pending": me["pending"]["direct"],
    }
    report(as_json, about, _listed(about))


def _listed(about: dict[str, Any]) -> str:
    shown = {name: ("yes" if v else "no") if isinstance(v, bool) else v for name, v in about.items()}
    return "\n".join(f"{name.replace('_', ' ').capitalize():17}{value}" for name, value in shown.items())


@channel.command("print-config")
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Save it as this new file.")
@click.option(
    "--shell",
    type=click.Choice(["posix", "powershell"]),
    default="posix" if os.name == "posix" else "powershell",
    help="How to quote the launch command.  [default: this system's]",
)
@json_option
@_with_profile
def print_config(path: Path, out: Path | None, shell: str, as_json: bool) -> None:
    """Print the MCP configuration that has Claude Code start the channel."""
    program, *arguments = lasting_command("channel", "serve", "--config", str(path))
    server = {"type": "stdio", "command": program, "args": arguments}
    config = json.dumps({"mcpServers": {NAME: server}}, indent=2)
    if out is None:
        click.echo(config)
        return
    out = out.expanduser().absolute()
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(f"{config}\n")
    except FileExistsError:
        raise ClientError(f"{out} already exists. Give the name of a new file.") from None
    # PowerShell takes the curly quotes for straight ones.
    file_name = (
        shlex.quote(str(out)) if shell == "posix" else "'" + re.sub("['‘-‛]", r"\g<0>\g<0>", str(out)) + "'"
    )
    launch = f"claude --resume --mcp-config {file_name} --dangerously-load-development-channels server:{NAME}"
    report(
        as_json, {"file": str(out), "command": launch}, f"Saved {out}. Start Claude Code with:\n\n{launch}"
    )


@channel.command()
@_with_profile
def serve(path: Path) -> None:
    """Be the channel, over standard input and output. Claude Code runs this."""
    saved.load(path)
    with profile.locked(path, saved.in_use(path)):
        client, marks = saved.SignedIn(path), Marks(saved.marks_path(path))
        with receiving(client, marks, lambda text: click.echo(one_line(text), err=True)) as receiver:
            from ..client.channel import server

            server.serve(receiver)
