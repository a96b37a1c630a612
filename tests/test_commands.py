"""The operator's commands, and the settings."""

import shlex
import signal
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest

from ryvna.core.errors import RyvnaError
from ryvna.core.identity.scopes import READ_ONLY
from ryvna.service.settings import load_settings


def whoami(server, key):
    return httpx2.get(
        f"{server.url}/api/v1/account", headers={"authorization": f"Bearer {key['api_key']}"}
    ).json()


def test_the_link_and_the_command_that_an_empty_server_prints_work(installation):
    server = installation.serve()
    greeting = [server.stdout.readline() for _ in range(9)]
    assert str(installation.folder) in greeting[1]
    link = greeting[6].strip()
    program, *args = shlex.split(greeting[8].partition("run: ")[2])
    assert Path(program).name == "ryvna"
    another = installation.json(*args, env={"RYVNA_DATA_DIR": ""})["url"]
    assert another.startswith(f"{server.url}/setup/")
    assert httpx2.get(another).status_code == 200

    form = {"handle": "ana", "email": "ana@example.org", "password": "a long password"}
    assert httpx2.post(link, data=form).status_code == 303
    assert [(each["handle"], each["admin"]) for each in installation.json("account", "list")] == [
        ("ana", True)
    ]
    assert httpx2.get(another).status_code == 404
    assert installation.key("Laptop")["mcp_url"] == f"{server.url}/api/mcp"
    assert installation.folder.stat().st_mode & 0o077 == 0


def test_a_running_server_follows_the_commands(installation):
    installation.account()
    server = installation.serve()
    key = installation.key("Reader", "--read-only")
    assert (
        timedelta(days=89)
        < datetime.fromisoformat(key["expires_at"]) - datetime.now(UTC)
        <= timedelta(days=90)
    )
    installation.run(
        "connection",
        "set",
        key["connection_id"],
        "--label",
        "Desk",
        "--alias",
        "@desk",
        "--answer",
        "Recipes",
    )
    me = whoami(server, key)["data"]["connection"]
    assert (me["label"], me["alias"], me["response_policy"]["instructions"]) == ("Desk", "desk", "Recipes")

    renewed = installation.json("key", "create", "ana", "--reconnect", key["connection_id"], "--days", "0")
    assert (renewed["connection_id"], renewed["expires_at"]) == (key["connection_id"], None)
    assert whoami(server, key)["error"]["code"] == "INVALID_CREDENTIAL"
    assert whoami(server, renewed)["data"]["connection"]["scopes"] == list(READ_ONLY)

    installation.run("connection", "archive", key["connection_id"])
    assert whoami(server, renewed)["error"]["code"] == "CONNECTION_REVOKED"
    assert [each["label"] for each in installation.json("connection", "list", "ana")] == ["Owner"]
    assert "revoked" in installation.run("connection", "list", "ana", "--all").stdout


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("account create ANA --email other@example.org", "is taken"),
        ("account create ben --email ANA@example.org", "e-mail address"),
        ("account create 'b n' --email ben@example.org", "A handle"),
        ("account create ben --email ben", "not an e-mail"),
        ("account create ben", "--email"),
        ("account create ben --email ben@example.org --password-stdin", "at least 10"),
        ("account reset-password ana --password-stdin", "at least 10"),
        ("account reset-password nobody", "No such account"),
        ("account invite --email ANA@example.org", "already has"),
        ("setup-link", "already set up"),
        ("key create nobody --label A", "No such account"),
        ("key create ana", "--label"),
        ("key create ana --label A --scopes memory:red", "memory:red"),
        ("key create ana --label A --scopes ''", "at least one"),
        ("key create ana --label A --alias 'not one'", "An alias"),
        ("key create ana --label '\udcff'", "A label"),
        ("connection revoke con_0", "No such connection"),
        ("nonsense", "No such command"),
        ("fiel list", "Did you mean 'file'?"),
        ("export ana -", "does not go to standard output"),
        ("export ana missing/ana.zip", "Error: missing/ana.zip: No such file or directory."),
    ],
)
def test_a_bad_command_fails_with_one_line_and_changes_nothing(installation, command, complaint):
    installation.account()
    before = (installation.folder / "store/data.mdb").read_bytes()
    assert complaint in installation.fails(*shlex.split(command))
    assert (installation.folder / "store/data.mdb").read_bytes() == before


@pytest.mark.parametrize(
    "command", ["account list", "setup-link", "key create ana --label A", "connection list ana"]
)
def test_a_mistyped_data_folder_is_not_created(installation, tmp_path, command):
    assert "no store in" in installation.fails(*command.split(), "--data-dir", str(tmp_path / "typo"))
    assert not (tmp_path / "typo").exists()


def test_a_misspelt_variable_is_named_at_the_start(installation):
    others = dict.fromkeys(("RYVNA_URL", "RYVNA_API_KEY", "RYVNA_LEASE_ID", "RYVNA_UNPACK_DIR"), "x")
    server = installation.serve(env={"RYVNA_BAKUP_DIR": "x"} | others)
    server.terminate()
    assert server.stderr.read() == (
        "Warning: RYVNA_BAKUP_DIR is not a setting, and is ignored. Did you mean RYVNA_BACKUP_DIR?\n"
    )


def test_a_second_server_is_refused_the_folder_or_the_port(installation, tmp_path):
    port = installation.serve().url.rpartition(":")[2]
    assert "already running" in installation.fails("serve", "--port", "0")
    assert "--port" in installation.fails("serve", "--port", port, "--data-dir", str(tmp_path / "other"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_cleanly_despite_a_stalled_client(installation, stop):
    installation.account()
    key = installation.key("Laptop")
    server = installation.serve()
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as stalled:
        head = f"POST /api/mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key['api_key']}\r\n"
        stalled.sendall(f"{head}Content-Length: 10\r\n\r\n{{".encode())
        assert whoami(server, key)["ok"]
        server.send_signal(stop)
        assert (server.wait(30), server.stderr.read()) == (0, "")
    assert installation.json("connection", "list", "ana")[1]["last_used_at"]


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    text = 'port = 1\nrate_limit = 1\nhost = "::1"\n\npublic_url = "HTTPS://Ryvna.example.org:443/"\n'
    (tmp_path / "ryvna.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("RYVNA_PORT", "2")
    monkeypatch.setenv("RYVNA_RATE_LIMIT", "2")
    monkeypatch.setenv("RYVNA_ALLOWED_HOSTS", "Box.lan, https://nas.lan:8443")
    settings = load_settings(data_dir=str(tmp_path), port=3)
    assert (settings.host, settings.rate_limit, settings.port) == ("::1", 2, 3)
    assert (settings.public_url, settings.allowed_hosts) == (
        "https://ryvna.example.org",
        ["box.lan", "nas.lan"],
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("prot = 1", "prot"),
        ('port = "many"', "port in"),
        ("port = 70000", "port in"),
        ('public_url = "https://example.org/ryvna"', "public_url in"),
        ('public_url = "example.org"', "public_url in"),
        ('search_language = "klingon"', "search_language in"),
        ("port = ", "line 1"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, named):
    (tmp_path / "ryvna.toml").write_text(text + "\n")
    with pytest.raises(RyvnaError, match=named):
        load_settings(data_dir=str(tmp_path))


def test_the_reference_page_is_current(installation):
    page = Path(__file__).parents[1] / "docs/reference.md"
    assert page.read_text(encoding="utf-8") == installation.run("reference").stdout, "Run `make docs`."
