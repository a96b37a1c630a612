from pathlib import Path

import click

from ..core.errors import RyvnaError
from ..core.search import index
from ..service.model import model_files
from .operator import data_dir_option, settings, transaction
from .output import json_option, progress_bar, report


@click.group()
def search() -> None:
    """Manage the model for search by meaning."""


@search.command()
@click.option(
    "--from",
    "source",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take the files from this folder, and download nothing.",
)
@data_dir_option
@json_option
def install(source: Path | None, as_json: bool) -> None:
    """Download the model (24 MB) from Hugging Face. A running server starts to use it by itself."""
    if _status()["model"] is None:
        with progress_bar(model_files.NAME) as show:
            model_files.install(settings().folder, source, lambda done: show(done, model_files.TOTAL_BYTES))
        _tell_the_server()
    _report(as_json)


@search.command()
@data_dir_option
@json_option
def remove(as_json: bool) -> None:
    """Remove the model, and search by words alone."""
    with transaction():  # Its commit tells a running server.
        model_files.remove(settings().folder)
    _report(as_json)


@search.command()
@data_dir_option
@json_option
def status(as_json: bool) -> None:
    """Show whether the model is installed and intact, and how many memories wait for it."""
    _report(as_json)


def _tell_the_server() -> None:
    with transaction():
        pass


def _status() -> dict[str, object]:
    with transaction(write=False) as tx:
        pending = index.unembedded(tx, model_files.NAME)
    try:
        installed = model_files.is_installed(settings().folder)
    except RyvnaError as error:
        return {"model": None, "pending": 0, "problem": error.message}
    return {"model": model_files.NAME if installed else None, "pending": pending * installed, "problem": None}


def _report(as_json: bool) -> None:
    found = _status()
    if found["model"]:
        waiting = (
            f"{found['pending']:,} wait for the server to read them." if found["pending"] else "None waits."
        )
        text = f"Memories are searched by words and by meaning, with {found['model']}. {waiting}"
    else:
        text = "Memories are searched by words alone. `ryvna search install` adds search by meaning."
    report(as_json, found, "" if found["problem"] else text)
    if found["problem"]:
        raise click.ClickException(str(found["problem"]))
