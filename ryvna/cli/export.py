import os
from datetime import UTC, datetime
from pathlib import Path

import click

from ..core.identity import accounts
from ..service.export import Export
from ..service.folder import open_blobs, open_store
from .operator import data_dir_option, explaining_store_errors, settings
from .output import json_option, progress_bar, report


@click.command()
@click.argument("handle")
@click.argument("archive", metavar="ZIP", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
@json_option
def export(handle: str, archive: Path, as_json: bool) -> None:
    """Write all of an account's memories, files and messages to a new ZIP file."""
    if str(archive) == "-":
        raise click.UsageError("Give the name of a new file: an export does not go to standard output.")
    folder = settings().folder
    with explaining_store_errors(), open_store(folder) as store:
        with store.read() as tx:
            job = Export(store, open_blobs(folder), accounts.named(tx, handle), datetime.now(UTC))
        _write_new(archive, job)
    counts = job.counts
    summary = (
        f"Wrote {counts['memories']:,} memories and {counts['file_versions']:,} file versions to {archive}."
    )
    report(as_json, counts | {"problems": job.problems}, "\n".join([summary, *job.problems]))
    if job.problems:
        raise click.ClickException("Some data is damaged, and was left out.")


def _write_new(archive: Path, job: Export) -> None:
    with os.fdopen(os.open(archive, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        try:
            with progress_bar("Exporting") as show:
                for piece in job.pieces():
                    file.write(piece)
                    show(file.tell(), None)
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            archive.unlink()
            raise
