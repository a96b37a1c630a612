import os

import click
import msgspec

from ..service import checking
from .operator import chosen_folder, data_dir_option, explaining_store_errors
from .output import json_option, report, steps


@click.command()
@click.option("--rebuild", is_flag=True, help="First rebuild the indexes, lists and counts that are wrong.")
@data_dir_option
@json_option
def check(rebuild: bool, as_json: bool) -> None:
    """Verify every record, index, quota and uploaded file. The server can go on running."""
    if not rebuild:  # A server's writes wait for a rebuild, so that must not be slowed.
        os.nice(10)
    with explaining_store_errors(), steps(in_bytes=False) as show:
        checked = checking.check(chosen_folder(), show, rebuild)
    lines = [f"Rebuilt: {', '.join(checked.rebuilt)}."] if checked.rebuilt else []
    lines += [each.message for each in checked.problems] or ["Nothing is damaged."]
    lines += [f"And {checked.unnamed:,} more."] if checked.unnamed else []
    report(as_json, msgspec.to_builtins(checked), "\n".join(lines))
    if checked.problems:
        mendable = [each.rebuildable and not rebuild for each in checked.problems]
        raise click.ClickException(_advice(any(mendable), all(mendable)))


def _advice(some_mendable: bool, all_mendable: bool) -> str:
    if all_mendable:
        return "Only derived data is wrong. `ryvna check --rebuild` mends it."
    return "Some data is damaged, and was left as it is. `ryvna restore` brings back a backup." + (
        " `ryvna check --rebuild` mends the indexes and counts." if some_mendable else ""
    )
