"""The benchmarks of search, on a real server with the real model."""

import json
import sys

import pytest
from click.testing import CliRunner

from bench import recall
from bench.__main__ import main

NOTES = ["My dog is a beagle", *(f"Invoice {number} was paid by bank transfer" for number in range(12))]


def run_recall(tmp_path, data, *options):
    (tmp_path / "data.json").write_text(json.dumps(data))
    return CliRunner().invoke(recall.main, [str(tmp_path / "data.json"), *options], catch_exceptions=False)


def conversation(contents, *questions):
    return {
        "memories": [{"content": content, "date": "2024-01-01"} for content in contents],
        "questions": [{"query": query, "evidence": evidence} for query, evidence in questions],
    }


def test_recall_is_the_mean_share_of_the_evidence_found(tmp_path, model_folder):
    data = [
        conversation(NOTES, ("pet", [0])),
        conversation(NOTES[::-1], ("Which invoices?", list(range(12)))),
    ]
    run = run_recall(tmp_path, data, "--model", model_folder)
    assert run.exit_code == 0, run.stderr
    assert run.stdout.splitlines()[-4:] == [
        "| Ryvna, words only | 20.8 | 41.7 |",
        "| Ryvna with the model | 70.8 | 91.7 |",
        "| SQLite FTS5 with Porter stemming | 20.8 | 41.7 |",
        "| The model alone | 70.8 | 91.7 |",
    ]


@pytest.mark.parametrize("data", [[], {}, [conversation(NOTES, ("pet", [13]))]])
def test_what_is_not_a_data_set_is_refused(tmp_path, data):
    run = run_recall(tmp_path, data)
    assert run.exit_code == 1
    assert "is not a data set" in run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc")
def test_search_with_the_model_is_timed_on_two_stores(model_folder):
    quick = ["--clients=2", "--seconds=0.05", "--rounds=1", "--memories=20"]
    run = CliRunner().invoke(
        main, ["meaning", *quick, "--model", model_folder, "--json"], catch_exceptions=False
    )
    assert run.exit_code == 0, run.stderr
    report = json.loads(run.stdout)
    (path,) = report["paths"]
    assert (path["path"], path["interface"], path["met"]) == ("meaning", "mcp", None)
    figures = {figure["name"]: figure["value"] for figure in report["figures"]}
    assert figures["model_memory"] > figures["memory"] + 20, "the model alone takes more than that"
    assert figures["growth_words"] > 0 and figures["growth_model"] > 0
