"""The search model, for the servers under test."""

import time
from pathlib import Path

import click

from ryvna.core.search import index
from ryvna.service.folder import open_store
from ryvna.service.model import model_files

from . import servers
from .errors import BenchError
from .load import PATIENCE_SECONDS
from .rig import Rig

_POLL_SECONDS = 0.2

model_option = click.option(
    "--model",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Take the search model from this folder, and download nothing.",
)


def install(server: servers.Server, source: str | None) -> Path:
    """As an operator would. Returns the folder that it is now in."""
    data = server.folder / "data"
    origin = ["--from", source] if source else []
    servers.run([servers.RYVNA, "search", "install", *origin], {"RYVNA_DATA_DIR": str(data)})
    return model_files.folder_in(data)


def wait_until_loaded(rig: Rig, **search: object) -> None:
    """Until a search that only the model can answer finds something."""
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while not rig.each([rig.clients[0].call("memory_search", **search)])[0]["results"]:
        if time.perf_counter() > deadline:
            raise BenchError("The server finds nothing by meaning.")
        time.sleep(_POLL_SECONDS)


def wait_until_embedded(server: servers.Server) -> None:
    before, moved_at = None, time.perf_counter()
    with open_store(server.folder / "data") as store:
        while True:
            with store.read() as tx:
                pending = index.unembedded(tx, model_files.NAME)
            if not pending:
                return
            if pending != before:
                before, moved_at = pending, time.perf_counter()
            elif time.perf_counter() - moved_at > PATIENCE_SECONDS:
                raise BenchError(f"The server stopped embedding, and {pending:,} memories wait.")
            time.sleep(_POLL_SECONDS)
