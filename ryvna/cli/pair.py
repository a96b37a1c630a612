import os
import sys
from contextlib import closing

import click

from ..client import profile
from ..client.access import origin_of
from ..client.calls import Client
from ..client.errors import ClientError
from .output import json_option, report


@click.command()
@click.option("--url", required=True, envvar="RYVNA_URL", metavar="URL", help="The server's base or MCP URL.")
@click.option("--replace", is_flag=True, help="Replace the profile that is saved here.")
@json_option
def pair(url: str, replace: bool, as_json: bool) -> None:
    """Trade a pairing secret, typed or piped, for a key that the client commands then use."""
    path = profile.default_path()
    try:
        origin = origin_of(url)
        if os.path.lexists(path) and not replace:
            raise ClientError(f"{path} already holds a key. Add --replace to pair anew.")
        profile.prepare(path)
        with closing(Client(origin, "")) as client:
            paired = client.redeem(_secret())
    except ClientError as error:
        raise click.ClickException(str(error)) from None
    about = {"url": origin, "connection_id": paired["agent_id"], "expires_at": paired["expires_at"]}
    profile.save(path, about | {"api_key": paired["api_key"]})
    report(as_json, about | {"profile": str(path)}, f"Paired with {origin}. The key is in {path}.")


def _secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Pairing secret", hide_input=True, err=True))
    return sys.stdin.buffer.read(1000).decode("utf-8-sig")
