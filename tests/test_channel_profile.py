"""The channel's profile: `login`, `status`, `doctor` and `print-config`."""

import json
import shlex
import socket
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
import trio

from ryvna.core.identity.scopes import READ_ONLY

from .support.channel import Host, hosting, log_in, started
from .support.client import Shell
from .support.oauth import submit

SCOPES = ["messages:read", "messages:write", "profile:read"]


@pytest.fixture
def shell(laptop, tmp_path):
    return Shell(laptop, tmp_path)


def files_in(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@asynccontextmanager
async def asking(server, profile, *options):
    """A login that waits for its browser. It gains `link`, and `asked`, the link's query."""
    async with started("channel", "login", "--url", server.url, "--config", profile, *options) as login:
        shown = b""
        with trio.fail_after(30):
            while not shown.endswith(b"S256\n\n"):
                piece = await login.process.stdout.receive_some()
                assert piece, await login.ended()
                shown += piece
        login.link = shown.decode().split()[-1]
        login.asked = dict(parse_qsl(urlsplit(login.link).query))
        yield login


async def decide(server, login, account="ana", **fields):
    """The login's exit status and errors, once a person has answered it."""
    browser = await server.browser(account)
    decided = await submit(browser, await browser.get(login.link), **fields)
    assert (await server.visitor().get(decided.headers["location"])).status_code == 200
    return await login.ended()


async def test_oauth_gives_three_scopes_closes_its_listener_and_is_renewed(server, phone, shell, tmp_path):
    profile = tmp_path / "channel" / "profile.json"
    async with asking(server, profile) as login:
        callback = login.asked["redirect_uri"]
        assert sorted(login.asked["scope"].split()) == SCOPES
        assert (await server.visitor().get(callback, params={"code": "a", "state": "b"})).status_code == 400
        assert await decide(server, login) == (0, "")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(callback).port))
    assert [path.stat().st_mode & 0o777 for path in (profile.parent, profile)] == [0o700, 0o600]

    async with hosting(profile) as host:
        connection = (await host.call("account"))["connection"]
        assert sorted(connection["scopes"]) == SCOPES
        await host.call("inbox")
        server.jump(hours=2)
        sent = await phone.call("connection_message_send", to=connection["connection_id"], body="ping")
        assert await host.pushed() == sent["message_id"]
    # By now the first refresh token is dead, so this needs the one that the channel saved.
    server.jump(hours=2)
    assert (await shell.json("channel", "status", "--config", profile))["pending"] == 1


async def test_replace_takes_only_the_same_account_and_makes_a_new_connection(server, laptop, tmp_path):
    profile = await log_in(laptop, tmp_path)
    before = profile.read_bytes()
    for complaint, choice in [("another", {"account": "ben"}), ("not allowed", {"decision": "deny"})]:
        async with asking(server, profile, "--replace") as login:
            status, errors = await decide(server, login, **choice)
        assert status == 1
        assert complaint in errors
        assert profile.read_bytes() == before
    async with asking(server, profile, "--replace") as login:
        assert await decide(server, login) == (0, "")
        assert f"The old connection, {laptop.id}".encode() in await login.process.stdout.receive_some()
    old, new = json.loads(before), json.loads(profile.read_bytes())
    assert new["account_id"] == old["account_id"]
    assert new["connection_id"] != laptop.id


async def test_a_key_is_checked_before_it_is_saved_in_the_default_profile(server, laptop, shell, tmp_path):
    login = ("channel", "login", "--key-stdin", "--url", f"{server.url}/api/mcp")
    profile = tmp_path / "home/.ryvna/claude-channel.json"
    reader = await server.connect("Reader", scopes=READ_ONLY)
    for key, complaint in [
        ("", "one API key"),
        (f"{laptop.key}x", "INVALID"),
        (reader.key, "messages:write"),
    ]:
        line = await shell.fails(*login, input=key)
        assert complaint in line
        assert laptop.key not in line
        assert not profile.exists()
    assert (await shell.json(*login, input=f"{laptop.key}\r\n"))["profile"] == str(profile)
    assert "--replace" in await shell.fails(*login, input=laptop.key)


async def test_one_process_uses_a_profile_and_status_and_doctor_work_beside_it(
    server, laptop, shell, tmp_path
):
    profile = await log_in(laptop, tmp_path)
    config = ("--config", profile)
    async with hosting(profile):
        await server.until_waiting(laptop)
        assert "Another process" in await shell.fails("channel", "serve", *config)
        assert "Another process" in await shell.fails("channel", "login", "--replace", *config)
        assert (await shell.json("channel", "doctor", *config))["permissions"] == "private"
        status = await shell.json("channel", "status", *config)
        assert (status["label"], status["running"], status["listening"]) == ("Laptop", True, True)
    status = await shell.json("channel", "status", *config)
    assert (status["running"], status["listening"]) == (False, False)


async def test_doctor_needs_no_server_creates_nothing_and_prints_no_secret(server, laptop, shell, tmp_path):
    assert "channel login" in await shell.fails("channel", "doctor")
    assert not (tmp_path / "home").exists()

    profile = await log_in(laptop, tmp_path)
    profile.with_suffix(".json.lock").unlink(missing_ok=True)
    before = files_in(profile.parent)
    await server.stop()
    shown = [
        (await shell.run("channel", "doctor", "--config", profile, *how)).stdout for how in ([], ["--json"])
    ]
    await server.start()
    assert all(laptop.id in text and laptop.key not in text for text in shown)
    assert files_in(profile.parent) == before


def behind_a_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


@pytest.mark.parametrize(
    ("harm", "fix"),
    [
        (lambda profile: profile.write_text(profile.read_text()[:-9]), "damaged. Delete it"),
        (lambda profile: profile.write_text('{"url": 1}'), "damaged. Delete it"),
        (lambda profile: profile.with_suffix(".json.marks").touch(0o600), "marks is damaged. Delete it"),
        (lambda profile: profile.chmod(0o640), "chmod go-rwx '{profile}'"),
        (lambda profile: profile.parent.chmod(0o755), ".ryvna, or run: chmod go-rwx '{profile.parent}'"),
        (behind_a_link, "symbolic link"),
        (lambda profile: behind_a_link(profile.parent), "symbolic link"),
    ],
)
async def test_an_unsound_profile_is_refused_with_the_fix(laptop, shell, tmp_path, harm, fix):
    profile = await log_in(laptop, tmp_path / "my files")
    harm(profile)
    for command in ("doctor", "serve"):
        assert fix.format(profile=profile) in await shell.fails("channel", command, "--config", profile)


async def test_the_printed_configuration_starts_the_channel_from_any_folder(laptop, shell, tmp_path):
    profile = await log_in(laptop, tmp_path)
    config = await shell.json("channel", "print-config", "--config", profile.relative_to(tmp_path))
    assert laptop.key not in str(config)
    ((name, entry),) = config["mcpServers"].items()
    assert name == "ryvna-channel"

    project = tmp_path / "project"
    project.mkdir()
    (project / "ryvna.py").write_text("raise SystemExit('the project was imported')")
    async with started(*entry["args"], program=entry["command"], kind=Host, cwd=project) as host:
        await host.greet()
        assert (await host.call("account"))["connection"]["connection_id"] == laptop.id


async def test_out_only_creates_and_the_launch_line_is_quoted_for_its_shell(shell, tmp_path):
    flags = "--dangerously-load-development-channels server:ryvna-channel"
    out = tmp_path / "it's $HOME.json"
    posix = await shell.json("channel", "print-config", "--out", out.name, "--shell", "posix")
    assert shlex.split(posix["command"]) == ["claude", "--resume", "--mcp-config", str(out), *flags.split()]
    assert list(json.loads(out.read_text())["mcpServers"]) == ["ryvna-channel"]
    windows = await shell.json("channel", "print-config", "--out", "it's ’$a.json", "--shell", "powershell")
    assert windows["command"] == f"claude --resume --mcp-config '{tmp_path}/it''s ’’$a.json' {flags}"

    out.write_text("mine")
    (tmp_path / "link").symlink_to("nothing")
    for taken in (out, "link"):
        assert "already exists" in await shell.fails("channel", "print-config", "--out", taken)
    assert out.read_text() == "mine"
    assert not (tmp_path / "nothing").exists()
