"""The survey leaves nothing out, and runs against real servers."""

import re

import click
from click.testing import CliRunner
from quart import Quart

from bench.pages import PAGES
from bench.survey.__main__ import main
from bench.survey.cases import CASES
from bench.survey.commands import COMMANDS
from bench.survey.rows import Row
from ryvna.cli import ryvna
from ryvna.core.catalog import OPERATIONS
from ryvna.server import app


def test_every_operation_has_a_benchmark():
    assert {case.operation for case in CASES} == set(OPERATIONS)


def test_every_dashboard_page_has_a_benchmark():
    site = Quart("site", static_folder=None)
    for blueprint in app._BLUEPRINTS:
        if ".dashboard." in blueprint.import_name or blueprint.name == "sign_in_methods":
            site.register_blueprint(blueprint)
    routes = site.url_map.bind("")
    timed = {routes.match(re.sub(r"[{}]|\?.*", "", path), "GET", return_rule=True)[0].rule for path in PAGES}
    pages = {rule.rule for rule in site.url_map.iter_rules() if "GET" in rule.methods}
    guides = {rule for rule in pages if "agent-instructions" in rule}  # These are public, and read no store.
    assert pages - timed - guides == {"/live", "/files/<file_id>/download", "/settings/deleted"}


def test_every_client_command_has_a_benchmark():
    names = ryvna.list_commands(None)
    timed = {"channel serve", *(command.name for command in COMMANDS)}
    for name in names[names.index("pair") : names.index("reference")]:
        command = ryvna.get_command(None, name)
        under = command.commands if isinstance(command, click.Group) else [""]
        assert {f"{name} {each}".strip() for each in under} <= timed


def test_a_row_is_judged_by_its_nearest_target():
    assert Row("", "mcp", 1, growth=1, most_growth=2, small=0.8, large=0.2, target=0.4).margin == 0.5
    assert Row("", "mcp", 1, growth=8, most_growth=2, small=0.8, large=0.8, target=0.4).margin == 0.25


def test_a_run_prints_every_path_with_the_worst_first():
    run = CliRunner().invoke(main, ["--memories=1000", "--clients=2", "--rounds=1"], catch_exceptions=False)
    assert run.exit_code == 0, run.stderr
    rows = [line.split(" | ") for line in run.stdout.splitlines()[2:]]
    expected = {(f"| `{name}`", over) for name in OPERATIONS for over in ("MCP", "REST")}
    expected |= {(f"| `{path}`", "PAGE") for path in PAGES}
    expected |= {(f"| `ryvna {command.name}`", "CLI") for command in COMMANDS}
    assert expected <= {(row[0], row[1]) for row in rows}
    margins = [float(row[-2]) for row in rows]
    assert margins == sorted(margins)
