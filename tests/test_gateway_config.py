import json
import re
from pathlib import Path

import pytest

from ryvna.core.errors import RyvnaError
from ryvna.service.gateway.config_files import load

from .support.upstreams import list_servers, plain


@pytest.fixture
def folder(installation):
    installation.folder.mkdir()
    return installation.folder


def from_toml(folder, text):
    (folder / "ryvna.toml").write_text(f"[mcp.servers.one]\n{text}\n")
    return load(folder).servers["one"]


def from_json(folder, **server):
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"one": server}}))
    return load(folder).servers.get("one")


@pytest.mark.parametrize(
    ("text", "transport"),
    [
        ('command = "x"\nallow_sampling = false', "stdio"),
        ('transport = { type = "stdio", command = "x", args = ["a"] }', "stdio"),
        ('transport = "streamable-http"\nurl = "http://a.test"', "streamable-http"),
        ('transport = { type = "sse", url = "http://a.test" }', "http"),
        ('url = "http://a.test"', "http"),
    ],
)
def test_both_shapes_of_transport_are_read(folder, text, transport):
    server = from_toml(folder, text)
    assert (server.transport, server.problem) == (transport, None)
    assert server.command == "x" or server.url == "http://a.test"


def test_other_clients_files_are_read_and_their_approvals_do_not_count(folder):
    server = from_json(folder, type="stdio", command="x", args=[80], env={"A": True}, autoApprove=["all"])
    assert (server.args, server.env, server.tier_override) == (("80",), {"A": "true"}, None)
    assert from_json(folder, serverUrl="http://a.test").url == "http://a.test"
    assert from_json(folder, command="x", disabled=True) is None


def test_variables_are_expanded_once_and_unset_ones_are_named(folder, monkeypatch):
    monkeypatch.setenv("SET", "${OTHER}")
    server = from_json(folder, command="x", args=["${SET}", "${env:SET}", "${UNSET_1:-b}", "$SET"])
    assert (server.args, server.problem) == (("${OTHER}", "${OTHER}", "b", "$SET"), None)
    assert from_json(folder, url="${UNSET_1}/mcp").problem == "The variable UNSET_1 is not set."


def test_secrets_are_collected(folder, monkeypatch):
    monkeypatch.setenv("SET", "expanded")
    remote = from_json(folder, url="http://u:pass%21@a.test/${SET}?k=query", headers={"A": "Bearer token"})
    assert {"pass%21", "pass!", "expanded", "query", "token"} <= set(remote.secrets)
    args = ["--api-key", "first", "--token=second", "postgres://u:third@a.test/db", "plain"]
    local = from_json(folder, command="x", args=args, env={"API_KEY": "fourth", "LEVEL": "debug"})
    assert {"first", "second", "third", "fourth"} <= set(local.secrets)
    assert not {"plain", "debug"} & set(local.secrets)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('comand = "hush"', "'comand'"),
        ('transport = { type = "sse", ulr = "hush" }', "'ulr'"),
        ('command = "x"\nargs = "hush"', "args"),
        ('command = "x"\ntier_override = "hush"', "tier_override"),
        ('command = "x"\ntimeout_secs = 0', "timeout_secs"),
        ('command = "x"\nallow_sampling = true', "runs no model"),
        ('command = "x"\nurl = "hush"', "either command or url"),
        ('url = "x"\nheaders = { "Authorization: hush" = "" }', "headers"),
        ('command = "x"\n[mcp.servers.a__b]\ncommand = "x"', "'a__b'"),
        ('command = "x"\n[mcp.servers."a b"]\ncommand = "x"', "'a b'"),
        ('command = "x"\n[mcp]\ndangerous_patterns = ["("]', "dangerous_patterns"),
        ('command = "x"\n[mcp.server.two]', "`server`"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_quoted(folder, text, named):
    with pytest.raises(RyvnaError) as raised:
        from_toml(folder, text)
    assert named in raised.value.message
    assert "hush" not in raised.value.message


def test_a_name_in_both_files_is_an_error(folder):
    from_toml(folder, 'command = "x"')
    with pytest.raises(RyvnaError, match="in both"):
        from_json(folder, command="y")


@pytest.mark.parametrize(
    "argument",
    [
        "{}",
        "{}/new",
        "/",
        "~",
        "${{HOME}}",
        ".",
        ".{}",
        "~/link",
        "--root={}",
        "-d{}",
        "{}:/mnt",
        "file://{}",
    ],
)
def test_a_server_that_is_given_the_data_folder_is_refused(folder, monkeypatch, argument):
    monkeypatch.setenv("HOME", str(folder.parent))
    (folder.parent / "link").symlink_to(folder)
    assert "data folder" in from_json(folder, command="x", args=[argument.format(folder)]).problem


def test_other_arguments_are_no_fault_even_in_the_data_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    args = ["-y", "@scope/name", f"{folder}-2", "https://a.test/", "", "x" * 5000]
    assert from_json(folder, command="x", args=args).problem is None


def test_the_documented_examples_load(folder):
    page = (Path(__file__).parents[1] / "docs/gateway.md").read_text()
    (folder / "ryvna.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", page, re.S)))
    config = load(folder)
    assert list(config.servers) == ["files", "tracker"]
    assert config.dangerous_patterns == (r"\bterraform\s+destroy\b",)


def test_edits_keep_comments_and_are_private(installation, folder):
    file = folder / "ryvna.toml"
    file.write_text(
        'port = 1 # mine\n[mcp.servers.old]\ncommand = "x"\n[mcp.servers.old.env]\nA = "b"\n# About clients\n[oauth]\n'
    )
    installation.run("mcp", "add", "new", "--command", "y", "--arg", "-z", "--env", "A=b=c", "--tier", "t0")
    installation.run("mcp", "remove", "old")
    assert file.read_text().startswith("port = 1 # mine\n# About clients\n[oauth]\n")
    assert file.stat().st_mode & 0o777 == 0o600
    (new,) = load(folder).servers.values()
    assert (new.command, new.args, new.env, new.tier_override) == ("y", ("-z",), {"A": "b=c"}, "t0")


def test_a_refused_edit_changes_nothing(installation, folder):
    from_toml(folder, 'command = "x"')
    before = (folder / "ryvna.toml").read_text()
    assert "already" in installation.fails("mcp", "add", "one", "--command", "x")
    assert "data folder" in installation.fails("mcp", "add", "two", "--command", "x", "--arg", "/")
    assert "secret" in installation.fails("mcp", "add", "two", "--command", "x", "--env", "TOKEN=hush")
    assert "NOT_FOUND" in installation.fails("mcp", "remove", "two")
    assert (folder / "ryvna.toml").read_text() == before


def test_import_keeps_variables_and_names_what_it_skips(installation, tmp_path):
    servers = {"My Files": {"command": "x", "env": {"KEY": "${HOME}"}}, "odd": {"command": "x", "cwd": "y"}}
    (tmp_path / "theirs.json").write_text(json.dumps({"theme": "dark", "mcpServers": servers}))
    done = installation.run("mcp", "import", tmp_path / "theirs.json", "--json", check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["added"]) == (1, ["My-Files"])
    assert "'cwd'" in result["skipped"]["odd"]
    assert "${HOME}" in (installation.folder / "ryvna.toml").read_text()


def test_grants_are_listed_without_secrets_and_end_with_their_server(installation, folder):
    installation.account()
    laptop = installation.key("Laptop")["connection_id"]
    assert "NOT_FOUND" in installation.fails("mcp", "grant", "one", laptop)
    from_json(folder, command="x", args=["hush"], env={"KEY": "hush"})
    installation.run("mcp", "grant", "one", laptop)
    listing = installation.run("mcp", "list").stdout
    assert f"Laptop of ana ({laptop})" in listing
    assert "not running" in listing
    assert "hush" not in listing
    assert installation.json("mcp", "ungrant", "one", laptop)["was_granted"]
    installation.run("mcp", "grant", "one", laptop)
    installation.run("mcp", "remove", "one")
    assert load(folder).servers == {}
    from_json(folder, command="y")
    assert installation.json("mcp", "list")[0]["granted"] == []


def test_text_that_no_program_can_be_given_stops_only_its_server(folder):
    assert "NUL" in from_json(folder, command="x", args=["\0"]).problem
    assert "cannot encode" in from_json(folder, command="x", args=["\ud800"]).problem
    assert from_json(folder, command=" x ").command == "x"


def test_doctor_reports_a_mistake_in_the_settings(installation, folder):
    (folder / "ryvna.toml").write_text("prot = 1")
    done = installation.run("doctor", "--json", check=False)
    (finding,) = json.loads(done.stdout)
    assert (done.returncode, finding["level"]) == (1, "problem")
    assert "'prot'" in finding["message"]


def test_doctor_tries_each_server(installation, folder):
    installation.environment["RYVNA_PORT"] = "0"
    list_servers(folder, good=plain())
    installation.run("doctor")
    list_servers(folder, good=plain(), gone={"command": "no-such-program"}, unset={"url": "${UNSET_1}"})
    done = installation.run("doctor", "--json", check=False)
    found = {each["subject"]: each for each in json.loads(done.stdout)}
    assert [found[f"server {name}"]["level"] for name in ("good", "gone", "unset")] == [
        "ok",
        "problem",
        "problem",
    ]
    assert "UNSET_1" in found["server unset"]["message"]
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("command", "argument", "warning"),
    [
        ("sh", "server.sh", "where there is no server.sh"),
        ("./server.sh", "-v", "where there is no ./server.sh"),
        ("sh server.sh", "-v", "the program alone"),
        ("sh", "-v", None),
    ],
)
def test_adding_a_program_that_will_not_be_found_warns(installation, tmp_path, command, argument, warning):
    (tmp_path / "server.sh").touch()
    added = installation.json("mcp", "add", "one", "--command", command, "--arg", argument, cwd=tmp_path)
    assert warning in added["problem"] if warning else added["problem"] is None


def test_a_running_server_takes_up_an_addition_and_its_state_ends_with_it(installation):
    process = installation.serve()
    entry = plain()
    installation.run(
        "mcp", "add", "one", "--command", entry["command"], *(f"--arg={each}" for each in entry["args"])
    )
    looks = (installation.json("mcp", "list")[0] for _ in range(50))
    assert "mcp__one__echo" in next(each for each in looks if each["state"] == "ready")["tools"]
    process.kill()
    process.wait()
    assert installation.json("mcp", "list")[0]["state"] == "stopped"


@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_timeout_that_is_no_number_is_refused_as_out_of_range(folder, installation, value):
    (folder / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"one": {"command": "x", "timeout_secs": float(value)}}})
    )
    assert re.search(r"Expected `float` [<>].*timeout_secs", installation.fails("mcp", "list"))
