import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from ..client import files, transfers
from ..client.calls import Client
from ..client.errors import ClientError
from ..core.errors import Code
from ..filenames import local_name
from .output import byte_size, json_option, progress_bar, report, table
from .remote import hint, limit_option, local_time, with_client


@click.group()
def file() -> None:
    """Store, fetch and list files."""


@file.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--name", help="The name to store it under.  [default: the file's own]")
@click.option("--new-version", is_flag=True, help="If a stored file has that name, add a version to it.")
@click.option("--content-type", metavar="TYPE", help="Such as image/png.  [default: from the name]")
@json_option
@with_client
def put(
    client: Client, path: str, name: str | None, new_version: bool, content_type: str | None, as_json: bool
) -> None:
    """Store the file at PATH, or with - standard input."""
    if path == "-" and not name:
        raise click.UsageError("Give standard input a name with --name.")
    name = name or Path(path).name
    if click.format_filename(name) != name:
        raise click.UsageError("The file's name is not valid UTF-8. Give it another with --name.")
    target = {"name": name, "content_type": content_type}
    if new_version and (found := files.named(client, name)):
        target |= {
            "file_id": found[0]["file_id"],
            "expected_current_version_id": found[0]["current_version_id"],
        }
    try:
        with _rereadable(path) as source, progress_bar("Sending") as progress:
            saved = transfers.upload(client, source, progress, **target)
    except ClientError as error:
        if error.code != Code.NAME_EXISTS.name:
            raise
        advice = "Add a version to it with --new-version, or choose another --name."
        raise ClientError(f"A stored file is already named {name!r}. {advice}", error.code) from None
    what = "a new version of " if "file_id" in target else ""
    report(
        as_json,
        saved | {"name": name},
        f"Stored {name!r} ({byte_size(saved['size'])}) as {what}{saved['file_id']}.",
    )


@contextmanager
def _rereadable(path: str) -> Iterator[BinaryIO]:
    """An upload is read once for its hash and again for each try, which a pipe does not allow."""
    if path != "-" and Path(path).is_file():
        with Path(path).open("rb") as source:
            yield source
    else:
        with click.open_file(path, "rb") as stream, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield copy


@file.command()
@click.argument("id_or_name", metavar="FILE")
@click.option(
    "--output",
    "-o",
    type=click.Path(allow_dash=True, readable=False),
    default=".",
    help="A path, a folder, or - for standard output.  [default: this folder]",
)
@click.option("--version", "version_id", metavar="ID", help="This version, rather than the newest.")
@click.option("--force", is_flag=True, help="Replace a file that is already there.")
@json_option
@with_client
def get(
    client: Client, id_or_name: str, output: str, version_id: str | None, force: bool, as_json: bool
) -> None:
    """Fetch a file by its id or exact name, and check its hash."""
    if output == "-" and (as_json or sys.stdout.isatty()):
        raise click.UsageError(
            "--output - is for a pipe or a file. It cannot go to a terminal, or with --json."
        )
    found = files.find(client, id_or_name, version_id)
    if output == "-":
        # Nothing is passed on until all of it is checked.
        with tempfile.TemporaryFile() as copy, open(1, "wb", closefd=False) as stdout:
            with progress_bar("Fetching") as progress:
                transfers.download(client, found, copy, progress)
            copy.seek(0)
            shutil.copyfileobj(copy, stdout)
        return
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        path /= local_name(found["name"])
    # Stop as Ctrl-C does, which removes the partial file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with transfers.new_file(path, overwrite=force) as sink, progress_bar("Fetching") as progress:
        transfers.download(client, found, sink, progress)
    fetched = {name: found[name] for name in ("file_id", "version_id", "name", "size", "sha256")}
    report(as_json, fetched | {"path": str(path)}, f"Saved {path} ({byte_size(found['size'])}).")


@file.command("list")
@click.argument("query", required=False)
@click.option("--shared", is_flag=True, help="List what contacts have shared with you.")
@limit_option(100, "files to show")
@json_option
@with_client
def list_files(client: Client, query: str | None, shared: bool, limit: int, as_json: bool) -> None:
    """List the files, or those with QUERY in their name, last changed first."""
    found, has_more = client.listed("file_list", "files", limit, query=query, shared_with_me=shared)
    rows = [
        each | {"size": byte_size(each["size"]), "changed": local_time(each["updated_at"])} for each in found
    ]
    text = table(rows, ("file_id", "changed", "size", "name")) if rows else "No files found."
    report(as_json, {"has_more": has_more, "files": found}, text)
    if has_more:
        hint("\nThere are more. A higher --limit shows them.")
