import gc
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

import click
import platformdirs

from ryvna_storage import Store

from .. import __version__
from ..core.identity import joining
from ..service import urls
from ..service.folder import sole_store
from ..service.settings import Settings, variable_for
from .operator import data_dir_option, explaining_store_errors, settings


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on.  [default: 7986]")
@click.option("--public-url", metavar="URL", help="The URL that others reach the server at.")
@data_dir_option
def serve(host: str | None, port: int | None, public_url: str | None) -> None:
    """Run the server."""
    gc.disable()  # Until the server is ready: starting makes many objects and little garbage.
    _build_models_when_used()
    import trio

    from ..server import hosting
    from ..service.service import Service

    chosen = settings(host=host, port=port, public_url=public_url)
    hosting.check_certificate(chosen)
    for given, meant in _misspelt_variables():
        click.echo(f"Warning: {given} is not a setting, and is ignored. Did you mean {meant}?", err=True)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("ryvna").setLevel(logging.INFO)
    with explaining_store_errors(), sole_store(chosen.folder) as store:
        listener = hosting.listen(chosen.host, chosen.port)
        reachable = urls.reachable_at(chosen, listener.getsockname()[1])
        service = Service(chosen, store)
        greeting = _greeting(chosen, store, reachable)
        with urls.noting(chosen, reachable[0]):
            trio.run(hosting.serve_until_signalled, service, listener, lambda: click.echo(greeting))


def _misspelt_variables() -> Iterator[tuple[str, str]]:
    """Only near misses, since clients and gateway servers have RYVNA_ variables too."""
    names = Settings.__struct_fields__
    for given in sorted(os.environ.keys() - set(map(variable_for, names))):
        if given.upper().startswith("RYVNA_"):
            for meant in get_close_matches(given.lower().removeprefix("ryvna_"), names, n=1, cutoff=0.75):
                yield given, variable_for(meant)


def _build_models_when_used() -> None:
    """The MCP SDK defines hundreds of models. A server uses a few, and each takes milliseconds to build."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True


def _greeting(chosen: Settings, store: Store, reachable: list[str]) -> str:
    lines = [
        f"Ryvna {__version__} is running at {' and '.join(reachable)}",
        f"  MCP   {reachable[0]}{urls.MCP_PATH}",
        f"  Data  {chosen.folder}",
    ]
    if chosen.host == Settings().host and not chosen.public_url:
        lines.append("Only this machine can connect. To open it to your network, add --host 0.0.0.0.")
    with store.write() as tx:
        if joining.needs_setup(tx):
            link = reachable[0] + joining.setup_link(tx, datetime.now(UTC))
            lines += [
                "",
                "Open this link to make your account. It works once, for a day:",
                "",
                f"  {link}",
                "",
                f"For a new link, run: {_this_command(chosen)} setup-link",
            ]
    return "\n".join(lines)


def _this_command(chosen: Settings) -> str:
    """What to type, from any folder, to run this program on this data."""
    program = Path(sys.argv[0]).absolute()
    if program.suffix == ".py":
        words = [sys.executable, "-m", "ryvna"]
    else:
        words = ["ryvna" if shutil.which("ryvna") == str(program) else str(program)]
    if chosen.folder != platformdirs.user_data_path("ryvna"):
        words += ["--data-dir", chosen.data_dir]
    return shlex.join(words)
