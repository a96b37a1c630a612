"""The benchmark runs against a real server, and refuses to report the speed of a wrong answer."""

import json
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from bench import servers
from bench.__main__ import main
from bench.errors import BenchError, WrongAnswer
from bench.interfaces import REVISIONS, Call, Mcp, Rest
from bench.load import Load
from bench.results import measure_path
from bench.rig import Options, Rig
from bench.scenarios import SCENARIOS

QUICK = ["--clients", "2", "--seconds", "0.05", "--rounds", "2", "--memories", "50"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    with servers.start_ryvna(folder) as ryvna, servers.start_floor(folder) as floor:
        yield ryvna.url, floor.url, servers.make_keys(folder, 2)


@pytest.fixture
def load(running):
    with closing(Load(running[0])) as load:
        yield load


@pytest.fixture
def rig(running, load):
    _, floor_url, keys = running
    with closing(Load(floor_url)) as floor:
        yield Rig(load, floor, Rest(load), keys, Options(clients=2, seconds=0.01, rounds=1, memories=50))


def test_a_run_reports_every_path_over_both_interfaces():
    run = CliRunner().invoke(main, [*QUICK, "--json"], catch_exceptions=False)
    assert run.exit_code == 0, run.stderr
    report = json.loads(run.stdout)
    paths = {(path["path"], path["interface"]): path for path in report["paths"]}
    assert list(paths) == [(name, over) for name in SCENARIOS for over in ("mcp", "rest")]
    for path in paths.values():
        assert 0 < path["p50_ms"] <= path["p99_ms"]
        assert len(path["round_ratios"]) == 2
        assert path["ratio"] == pytest.approx(sum(path["round_ratios"]) / 2)
    assert paths["delivery", "mcp"]["met"] == (paths["delivery", "mcp"]["ratio"] < 5)
    assert paths["send", "mcp"]["met"] is None, "the target is for 16 clients"
    if sys.platform == "linux":
        assert [figure["name"] for figure in report["idle"]] == ["ready", "memory", "written"]
        assert report["disk_sync_ms"] > 0


def test_a_running_server_is_measured_with_keys_from_the_environment(running):
    url, _, keys = running
    arguments = ["send", "--over", "mcp", *QUICK, "--url", url, "--markdown"]
    run = CliRunner().invoke(main, arguments, env={"RYVNA_BENCH_KEYS": ",".join(keys)})
    assert run.exit_code == 0, run.stderr
    assert "\n| Durable send | MCP | " in run.stdout
    assert "writes messages and memories" in run.stderr
    assert not any(key in run.output for key in keys)


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_mcp_revision_can_be_measured(rig, load, revision):
    assert measure_path(rig, SCENARIOS["send"], Mcp(load, revision)).calls >= 2


@pytest.mark.parametrize(
    ("path", "wrong"),
    [
        ("inbox", {"messages": []}),
        ("inbox", {"receipt": None}),
        ("send", {"message_id": "msg_never_stored"}),
        ("send", {"replayed": True}),
        ("ack", {"acknowledged": 0}),
        ("delivery", {"messages": []}),
        ("search", {"results": []}),
        ("save", {"memory_id": "mem_never_stored"}),
    ],
)
def test_a_wrong_answer_stops_the_run(rig, load, path, wrong):
    class Lying(Rest):
        def data(self, call, answer):
            return super().data(call, answer) | wrong

    with pytest.raises(WrongAnswer):
        measure_path(rig, SCENARIOS[path], Lying(load))


def test_a_refusal_over_mcp_is_not_counted_as_a_call(rig, load):
    rig.interface = Mcp(load, REVISIONS[-1])
    with pytest.raises(WrongAnswer, match="INVALID_RECEIPT"):
        rig.timed([[rig.clients[0].call("connection_inbox_ack", receipt="made-up")]])


def test_real_messages_are_never_acknowledged(rig):
    sender, reader = rig.clients
    rig.each([sender.call("connection_message_send", to=reader.id, body="Is the build green?")])
    with pytest.raises(BenchError, match="real messages"):
        measure_path(rig, SCENARIOS["inbox"], rig.interface)
    (page,) = rig.each([Call(reader.key, "connection_inbox_get", {"limit": 100})])
    assert page["messages"][-1]["body"] == "Is the build green?"
    rig.each([reader.call("connection_inbox_ack", receipt=page["receipt"])])
