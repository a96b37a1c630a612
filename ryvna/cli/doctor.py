from dataclasses import asdict

import click

from ..core.errors import RyvnaError
from .operator import data_dir_option, settings
from .output import json_option, report


@click.command()
@data_dir_option
@json_option
def doctor(as_json: bool) -> None:
    """Check the installation, and say what to do about anything wrong."""
    from ..doctor import examine
    from ..doctor.findings import problem

    try:
        findings = list(examine(settings()))
    except RyvnaError as error:
        findings = [problem("settings", error.message, "Correct it to see the other checks.")]
    except OSError as error:
        findings = [problem("settings", f"{error}.", "Run doctor as the user that runs Ryvna.")]
    lines = (
        f"{each.level:8}{each.subject}: {each.message}" + (each.advice and f"\n{'':8}{each.advice}")
        for each in findings
    )
    report(as_json, [asdict(each) for each in findings], "\n".join(lines))
    if problems := sum(each.level == "problem" for each in findings):
        raise click.ClickException(f"Found {problems} problem{'s' * (problems > 1)}.")
