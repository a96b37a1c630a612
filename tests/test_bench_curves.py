"""The benchmark's chart is drawn from a real server."""

from xml.etree import ElementTree

from click.testing import CliRunner

from bench.curves import main


def test_each_path_is_measured_and_drawn_against_clients_and_backlog(tmp_path):
    chart = tmp_path / "curves.svg"
    quick = ["--clients=2", "--backlog=100", "--rounds=1", "--calls=1"]
    run = CliRunner().invoke(main, [str(chart), *quick], catch_exceptions=False)
    assert run.exit_code == 0, run.stderr
    rows = [line.split("\t") for line in run.stdout.splitlines()[1:]]
    assert [row[1:3] for row in rows if row[0] == "ACK"] == [
        ["1", "20"],
        ["2", "20"],
        ["2", "20"],
        ["2", "100"],
    ]
    assert {row[0] for row in rows} <= set(ElementTree.parse(chart).getroot().itertext())
