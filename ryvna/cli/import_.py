from pathlib import Path

import click
import msgspec

from ..service.folder import open_store
from ..service.importing.job import Import
from ..service.importing.sources import open_source
from .operator import data_dir_option, explaining_store_errors, settings
from .output import json_option, progress_bar, report


@click.command("import")
@click.argument("handle")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Report what would happen, and change nothing.")
@data_dir_option
@json_option
def import_(handle: str, path: Path, dry_run: bool, as_json: bool) -> None:
    """Add the memories in a file, folder or ZIP to an account. What it has already is skipped."""
    folder = settings().folder
    with explaining_store_errors(), open_store(folder) as store:
        job = Import(store, folder, handle, dry_run=dry_run)
        with open_source(path) as source, progress_bar("Importing", in_bytes=False) as progress:
            done = job.run(source, progress)
    counts = f"{done.imported:,} imported, {done.skipped:,} skipped, {done.failed:,} failed."
    summary = f"Nothing was changed. A real run would have: {counts}" if dry_run else counts
    report(as_json, msgspec.to_builtins(done), "\n".join([*done.problems, summary]))
    if done.stopped:
        raise click.ClickException(f"The import stopped. {done.stopped} Then run it again to add the rest.")
    if done.failed and not (done.imported or done.skipped):
        raise click.ClickException(f"Nothing could be imported. {done.problems[0]}")
