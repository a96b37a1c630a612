import click

from ..service import checking
from .operator import chosen_folder, data_dir_option, explaining_store_errors
from .output import json_option, report


@click.command()
@data_dir_option
@json_option
def check(as_json: bool) -> None:
    """Verify every record and uploaded file. The server can go on running."""
    with explaining_store_errors():
        problems = checking.check(chosen_folder())
    report(as_json, {"problems": problems}, "\n".join(problems) or "Nothing is damaged.")
    if problems:
        raise click.ClickException("Some data is damaged.")
