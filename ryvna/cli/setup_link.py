from datetime import UTC, datetime

import click

from ..core.identity import joining, links
from ..service.urls import server_url
from .operator import data_dir_option, settings, transaction
from .output import json_option, report


@click.command("setup-link")
@data_dir_option
@json_option
def setup_link(as_json: bool) -> None:
    """Print a link that makes the first account, an administrator's."""
    now = datetime.now(UTC)
    with transaction() as tx:
        path = joining.setup_link(tx, now)
    report_link(as_json, "setup", path, now, "Open this link to make your account.")


def report_link(as_json: bool, purpose: links.Purpose, path: str, made_at: datetime, what: str) -> None:
    url, until = server_url(settings()) + path, made_at + links.LIFETIMES[purpose]
    text = f"{what} It works once, until {until.astimezone():%Y-%m-%d %H:%M}.\n\n  {url}"
    report(as_json, {"url": url, "expires_at": until}, text)
