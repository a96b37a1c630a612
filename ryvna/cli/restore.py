from pathlib import Path

import click
import msgspec

from ..service.backups import restoring
from .operator import chosen_folder, data_dir_option, explaining_store_errors
from .output import json_option, report, steps


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--keep-access", is_flag=True, help="Keep keys, tokens and shares, even any that were ended since."
)
@click.option(
    "--without-damaged-files", is_flag=True, help="Go on if uploaded files are damaged in the backup."
)
@data_dir_option
@json_option
def restore(path: Path, keep_access: bool, without_damaged_files: bool, as_json: bool) -> None:
    """Bring back the newest backup in DIR, or the one that DIR is. Stop the server first."""
    with explaining_store_errors(), steps() as show:
        done = restoring.restore(chosen_folder(), path.expanduser(), keep_access, without_damaged_files, show)
    lines = [
        f"Restored the backup of {done.made_at.astimezone():%Y-%m-%d %H:%M}. Everyone must sign in again."
    ]
    if not keep_access:
        lines.append(
            "Keys, tokens and shares have ended. Reconnect each assistant from its page under Connections."
        )
    if done.moved_aside:
        lines.append(f"What was here is now in {done.moved_aside}.")
    report(as_json, msgspec.structs.asdict(done), "\n".join(lines + done.problems))
