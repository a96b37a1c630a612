import os
from pathlib import Path

import click
import msgspec

from ..service.backups import making, thinning
from .operator import chosen_folder, data_dir_option, explaining_store_errors
from .output import json_option, report, steps


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--daily", is_flag=True, help=f"Keep only the last {thinning.DAILY_KEPT} that were made with this."
)
@data_dir_option
@json_option
def backup(path: Path, daily: bool, as_json: bool) -> None:
    """Add a backup to the folder DIR. The server can go on running."""
    os.nice(10)
    os.umask(0o077)
    with explaining_store_errors(), steps() as show:
        made = making.back_up(chosen_folder(), path.expanduser().absolute(), show, daily)
    summary = f"Backed up to {made.path}. Of {made.blobs:,} uploaded files, {made.blobs_copied:,} were new."
    report(as_json, msgspec.structs.asdict(made), "\n".join([summary, *made.problems]))
    if made.problems:
        raise click.ClickException("The backup was made, but some data is damaged. Run `ryvna check`.")
