"""The benchmark runs against a real server, and refuses to report the speed of a wrong answer."""

import json
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from bench import servers, transfers
from bench.__main__ import _FIGURES, main
from bench.errors import BenchError, WrongAnswer
from bench.interfaces import REVISIONS, Call, Mcp, Rest
from bench.load import Load
from bench.results import measure_path
from bench.rig import Options, Rig
from bench.scenarios import SCENARIOS

QUICK = ["--clients=2", "--seconds=0.05", "--rounds=2", "--memories=50", "--contacts=7", "--mebibytes=2"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    with servers.start_ryvna(folder) as ryvna, servers.start_floor(folder) as floor:
        yield ryvna, floor.url, servers.make_keys(folder, 2), servers.make_contacts(folder, ["bench0"], 3)


@pytest.fixture
def load(running):
    with closing(Load(running[0].url)) as load:
        yield load


@pytest.fixture
def rig(running, load):
    _, floor_url, keys, contacts = running
    with closing(Load(floor_url)) as floor:
        options = Options(clients=2, seconds=0.01, rounds=1, memories=50, mebibytes=1)
        rig = Rig(load, floor, Rest(load), keys, options)
        rig.contacts = contacts
        yield rig


def test_a_run_reports_every_path_over_both_interfaces():
    names = [*SCENARIOS, *_FIGURES.keys() - {"idle_receiver", "binary"}]  # Two minutes, and a build.
    run = CliRunner().invoke(main, [*names, *QUICK, "--json"], catch_exceptions=False)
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
    figures = {figure["name"]: figure for figure in report["figures"]}
    assert figures["command_ratio"]["met"] == (figures["command_ratio"]["value"] <= 1.5)
    assert figures["oauth_ratio"]["met"] == (figures["oauth_ratio"]["value"] <= 1.05)
    for target in ("dead", "hanging", "healthy"):
        assert figures[f"notices_{target}"]["value"] > 0 and figures[f"notices_delay_{target}"]["value"] > 0
    assert figures["gateway_added"]["met"] == (figures["gateway_added"]["value"] <= 5)
    assert figures["gateway_direct"]["value"] > 0 and figures["gateway_at_once"]["value"] >= 100
    if sys.platform == "linux":
        assert figures["hung_ready"]["value"] > 0 and figures["hung_inbox"]["value"] > 0
        assert figures["channel_ratio"]["met"] == (figures["channel_ratio"]["value"] <= 10)
        assert figures["waiting_ratio"]["met"] == (figures["waiting_ratio"]["value"] <= 1.1)
        assert figures["waiting_memory"]["value"] > 0 and figures["waiting_memory"]["met"]
        assert list(figures)[:3] == ["ready", "memory", "written"]
        for way in ("upload", "download"):
            assert all(
                figures[f"{way}_{name}"]["value"] > 0 for name in ("speed", "inbox_calls", "inbox_p99")
            )
            assert figures[f"{way}_memory"]["met"] is None, "the target is for 100 MiB"
        assert figures["page /memory"]["value"] > 0 and figures["first_visit"]["met"]
        assert figures["flood_guesses"]["value"] >= 32
        assert figures["flood_memory"]["met"]
        assert report["disk_sync_ms"] > 0


def test_a_running_server_is_measured_with_keys_from_the_environment(running):
    ryvna, _, keys, _ = running
    arguments = ["send", "--over", "mcp", *QUICK, "--url", ryvna.url, "--markdown"]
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
        ("contact_inbox", {"conversations": []}),
        ("contact_ack", {"acknowledged": 0}),
        ("search", {"results": []}),
        ("save", {"memory_id": "mem_never_stored"}),
        ("edit", {"version": 1}),
        ("delete", {"replayed": True}),
    ],
)
def test_a_wrong_answer_stops_the_run(rig, load, path, wrong):
    class Lying(Rest):
        def data(self, call, answer):
            return super().data(call, answer) | wrong

    with pytest.raises(WrongAnswer):
        measure_path(rig, SCENARIOS[path], Lying(load))


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc")
@pytest.mark.parametrize(("method", "way"), [("PUT", "upload"), ("GET", "download")])
def test_a_file_that_changes_on_the_way_stops_the_run(rig, running, monkeypatch, method, way):
    http = transfers._http

    def reversing(used, url, headers, body=None):
        step = -1 if used == method else 1
        answer, seconds = http(used, url, headers, body and body[::step])
        return answer[::step], seconds

    monkeypatch.setattr(transfers, "_http", reversing)
    with pytest.raises(WrongAnswer, match=f"hash of the {way}"):
        transfers.measure_transfers(rig, running[0])


def test_a_path_that_needs_a_fresh_store_is_refused_for_a_running_server(running):
    run = CliRunner().invoke(main, ["contact_inbox", "--url", running[0].url])
    assert run.exit_code == 2
    assert "contact_inbox cannot be measured with --url" in run.stderr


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
