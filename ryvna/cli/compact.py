import click

from ..service import folder
from .operator import chosen_folder, data_dir_option, explaining_store_errors
from .output import byte_size, json_option, report, steps


@click.command()
@data_dir_option
@json_option
def compact(as_json: bool) -> None:
    """Shrink the store, and drop what is left in it of deleted data. Stop the server first."""
    with explaining_store_errors(), steps() as show:
        show("Copying the store", 0, 0)
        before, after = folder.compact(chosen_folder())
    data = {"bytes_before": before, "bytes_after": after}
    report(as_json, data, f"The store took {byte_size(before)}, and now takes {byte_size(after)}.")
