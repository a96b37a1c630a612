"""What the commands that call a server share."""

import functools
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from typing import Any

import click

from ..client.access import LOCAL_SERVER, find_access
from ..client.calls import Client
from ..client.errors import ClientError

# No request can be larger, so there is no use in reading on.
_LARGEST_INPUT_BYTES = 2**20


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the option --url, and a client as its first argument."""

    @click.option(
        "--url", metavar="URL", help=f"The server's base or MCP URL.  [default: RYVNA_URL, or {LOCAL_SERVER}]"
    )
    @functools.wraps(command)
    def run(url: str | None, **options: Any) -> None:
        try:
            with closing(Client(*find_access(url), pause=_pause)) as client:
                command(client, **options)
        except ClientError as error:
            raise click.ClickException(str(error)) from None

    return run


def limit_option(default: int, of: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--limit",
        type=click.IntRange(1),
        metavar="N",
        default=default,
        show_default=True,
        help=f"The most {of}.",
    )


def _pause(seconds: float) -> None:
    if seconds > 2:
        hint(f"The server is busy. Trying again in {seconds:.0f} seconds.")
    time.sleep(seconds)


def hint(text: str) -> None:
    """A word for a person at a terminal, which scripts never see."""
    if sys.stderr.isatty():
        click.echo(text, err=True)


def text_or_input(text: str | None) -> str:
    """The argument as it is, or else standard input without what editors and shells put around a text."""
    if text not in (None, "-"):
        return str(text)
    if sys.stdin.isatty():
        hint("Type the text, and end it with Ctrl-D (Ctrl-Z on Windows).")
    data = sys.stdin.buffer.read(_LARGEST_INPUT_BYTES + 1)
    if len(data) > _LARGEST_INPUT_BYTES:
        raise click.ClickException("Standard input holds over 1 MiB. `ryvna file put` takes large things.")
    # UTF-16 without a byte order mark is valid UTF-8, with a zero beside each letter.
    if b"\0" in data:
        raise click.ClickException("Standard input is not UTF-8 text: it is binary, or UTF-16.")
    text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").rstrip().lstrip("\n")
    if not text:
        raise click.ClickException("Standard input is empty.")
    return text


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
