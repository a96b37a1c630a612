import logging
import shlex
import shutil
import sys
from pathlib import Path

import click
import platformdirs

from ryvna_storage import Store

from .. import __version__
from ..core.identity.records import ACCOUNTS
from ..service import urls
from ..service.folder import sole_store
from ..service.settings import Settings
from .operator import data_dir_option, explaining_store_errors, settings


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on.  [default: 7986]")
@click.option("--public-url", metavar="URL", help="The URL that others reach the server at.")
@data_dir_option
def serve(host: str | None, port: int | None, public_url: str | None) -> None:
    """Run the server."""
    import trio

    from ..server import hosting
    from ..service.service import Service

    chosen = settings(host=host, port=port, public_url=public_url)
    hosting.check_certificate(chosen)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("ryvna").setLevel(logging.INFO)
    with explaining_store_errors(), sole_store(chosen.folder) as store:
        listener = hosting.listen(chosen.host, chosen.port)
        reachable = urls.reachable_at(chosen, listener.getsockname()[1])
        service = Service(chosen, store)
        greeting = _greeting(chosen, store, reachable)
        with urls.noting(chosen, reachable[0]):
            trio.run(hosting.serve_until_signalled, service, listener, lambda: click.echo(greeting))


def _greeting(chosen: Settings, store: Store, reachable: list[str]) -> str:
    lines = [
        f"Ryvna {__version__} is running at {' and '.join(reachable)}",
        f"  MCP   {reachable[0]}{urls.MCP_PATH}",
        f"  Data  {chosen.folder}",
    ]
    if chosen.host == Settings().host and not chosen.public_url:
        lines.append("Only this machine can connect. To open it to your network, add --host 0.0.0.0.")
    with store.read() as tx:
        if ACCOUNTS.first(tx) is None:
            ryvna = _this_command(chosen)
            lines += [
                "",
                "There is no account yet. In another terminal, make yours, and a key for each assistant:",
                "",
                f"  {ryvna} account create me --email me@example.org --admin",
                f"  {ryvna} key create me --label 'Claude Code' --alias claude",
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
