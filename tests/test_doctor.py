"""Every network check here is aimed at a listener of the test's own, or at a transport that stands in for one."""

import json
import os
import shutil
import socket
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import trustme

from ryvna.core import activity, backups
from ryvna.core.identity import accounts
from ryvna.core.identity.records import as_owner
from ryvna.doctor import data, disk, examine, gateway, network
from ryvna.service import urls
from ryvna.service.folder import is_served, open_store, sole_store
from ryvna.service.outbound import Outbound
from ryvna.service.settings import Settings
from ryvna_storage.disk import locked

from .support.client import answer, relay
from .support.mail import SENDER, smtp_server
from .support.ports import reserved_port
from .support.upstreams import list_servers


@pytest.fixture
def folder(tmp_path):
    with sole_store(tmp_path / "data") as store, store.write() as tx:
        accounts.create(tx, datetime.now(UTC), "ana", "ana@example.org", None, admin=True)
    return tmp_path / "data"


@pytest.fixture
def found(folder):
    """The findings on one subject, as they are printed."""

    def run(subject, **settings):
        findings = list(examine(Settings(**{"data_dir": str(folder), "port": 0} | settings)))
        assert all(each.advice for each in findings if each.level != "ok")
        return "\n".join(f"{f.level}: {f.message} {f.advice}" for f in findings if f.subject == subject)

    return run


def test_the_command_fails_only_for_a_problem_and_creates_nothing(installation):
    assert "There is no store" in installation.run("doctor", env={"RYVNA_PORT": "0"}).stdout
    with socket.create_server(("127.0.0.1", 0)) as other:
        done = installation.run(
            "doctor", "--json", env={"RYVNA_PORT": str(other.getsockname()[1])}, check=False
        )
    (problem,) = (each for each in json.loads(done.stdout) if each["level"] == "problem")
    assert (done.returncode, problem["subject"]) == (1, "port")
    assert "another program" in problem["advice"]
    assert not installation.folder.exists()


def test_a_store_that_will_not_open_does_not_stop_the_other_checks(folder, found):
    os.truncate(folder / "store" / "data.mdb", 0)
    assert "ryvna restore" in found("data folder")
    assert found("clock").startswith("ok")


def test_permissions(folder, found):
    assert found("permissions").startswith("ok")
    folder.chmod(0o755)
    assert f"chmod 700 {folder}" in found("permissions")


@pytest.mark.skipif(os.geteuid() != 0, reason="Needs root.")
def test_ownership(folder, found):
    os.chown(folder, 12345, -1)
    assert "belongs to another user" in found("permissions")
    assert f"chown -R 12345 {folder}" in found("permissions")


@pytest.mark.parametrize(("mebibytes", "level"), [(63, "problem"), (200, "warning"), (2000, "ok")])
def test_free_space(found, monkeypatch, mebibytes, level):
    usage = shutil.disk_usage(".")._replace(total=2**40, free=mebibytes * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert found("free space").startswith(f"{level}: {mebibytes:,} MiB")


@pytest.mark.parametrize(("limit", "level"), [(0, "warning"), (3600, "ok")])
def test_sync_time(found, monkeypatch, limit, level):
    monkeypatch.setattr(disk, "SLOW_SYNC_SECONDS", limit)
    assert found("sync time").startswith(level)


def test_the_nearest_mount_decides_the_file_system(found, monkeypatch, tmp_path):
    monkeypatch.setattr(disk, "MOUNTS", tmp_path / "mounts")
    disk.MOUNTS.write_text(f"nas:/a {tmp_path}/my\\040nas nfs4 rw 0 0\n/dev/sda1 / ext4 rw 0 0\n")
    assert "network file system (nfs4)" in found("file system", data_dir=f"{tmp_path}/my nas/data")
    assert found("file system", data_dir=f"{tmp_path}/my nasty").startswith("ok: It is ext4")


def test_a_clock_that_is_behind(folder, found, monkeypatch):
    later = datetime.now(UTC) + timedelta(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(data, "RELEASED", later)
        assert "before this release" in found("clock")
    with open_store(folder) as store, store.write() as tx:
        activity.record(as_owner(tx, later, accounts.named(tx, "ana")), "memory.saved", "mem_1")
    assert "before the newest record" in found("clock")


def test_backups(installation, folder, found, tmp_path):
    target, now = tmp_path / "backups", datetime.now(UTC)
    assert "There is none" in found("backups")
    installation.run("backup", target)
    assert "same disk" in found("backups")
    shutil.rmtree(target)
    assert "not there now" in found("backups")
    with open_store(folder) as store, store.write() as tx:
        backups.note(tx, backups.Backup(now - timedelta(days=8), str(target / "old"), 0))
        backups.note_daily(tx, backups.Daily(now - timedelta(days=1), str(target), "No room."))
    assert found("backups").startswith("warning: The last one is from")
    assert found("backups", backup_dir=str(target)).startswith("problem: The daily backup failed. No room.")


def test_a_damaged_model(folder, found):
    (folder / "model").mkdir()
    assert found("search model").startswith("problem")


def test_the_public_url_must_lead_to_this_very_server(installation, found):
    port = reserved_port()

    def forward(request, _):
        response = httpx2.get(f"http://127.0.0.1:{port}{request.path}")
        return answer(response.status_code, response.content, **response.headers)

    with relay(port, forward) as proxy:
        assert "not tried" in found("public URL", public_url=proxy.url)
        url = installation.serve("--public-url", proxy.url, port=port).url
        assert found("port", port=port).startswith(f"ok: This Ryvna is running at {url}")
        assert "claude.ai will not connect" in found("public URL")
        assert "leads to this server" in found("public URL")
    assert "could not be reached" in found("public URL")


@pytest.mark.parametrize(
    ("status", "instance", "expected"),
    [(200, urls.INSTANCE, "this server"), (200, "other", "another Ryvna"), (502, "", "status 502")],
    ids=["this", "another", "broken"],
)
def test_what_a_public_url_on_443_leads_to(folder, status, instance, expected):
    settings = Settings(data_dir=str(folder), public_url="https://ryvna.example.org")
    transport = httpx2.MockTransport(lambda _: httpx2.Response(status, headers={"ryvna-instance": instance}))
    with sole_store(folder), urls.noting(settings, settings.public_url):
        (finding,) = network.public_url(settings, Outbound(settings, transport=transport))
    assert expected in finding.message


def test_a_killed_server_leaves_no_misleading_url(installation, folder):
    server, settings = installation.serve(), Settings(data_dir=str(folder), port=1234)
    assert (is_served(folder), urls.server_url(settings)) == (True, server.url)
    server.kill()
    server.wait()
    assert (is_served(folder), urls.server_url(settings)) == (False, "http://127.0.0.1:1234")


def test_asking_whether_a_server_runs_does_not_keep_one_from_starting(folder, monkeypatch):
    (folder / "server.lock").touch()
    with ExitStack() as asking:
        asking.enter_context(locked(folder / "server.lock", shared=True))
        monkeypatch.setattr("time.sleep", lambda seconds: asking.close())
        with sole_store(folder):
            assert is_served(folder)


@pytest.mark.parametrize(("days", "level"), [(-1, "problem"), (5, "warning"), (60, "ok")])
def test_a_certificate_near_its_end(found, tmp_path, days, level):
    pem, until = str(tmp_path / "tls.pem"), datetime.now(UTC) + timedelta(days=days)
    trustme.CA().issue_cert("localhost", not_after=until).private_key_and_cert_chain_pem.write_to_path(pem)
    assert found("certificate", tls_cert=pem, tls_key=pem).startswith(level)


@pytest.mark.parametrize(("password", "expected"), [("s3cret-1", "accepts"), ("s3cret-2", "password (535)")])
def test_mail_settings_are_tried_without_sending_or_showing_anything(installation, password, expected):
    with smtp_server("s3cret-1") as box:
        url = f"smtp://ana:{password}@127.0.0.1:{box.port}"
        env = {"RYVNA_SMTP_URL": url, "RYVNA_EMAIL_FROM": SENDER, "RYVNA_PORT": "0"}
        done = installation.run("doctor", env=env, check=False)
    assert expected in done.stdout
    assert "s3cret" not in done.stdout + done.stderr
    assert (set(box.logins), box.received) == ({"ana"}, [])


def test_a_gateway_server_that_hangs_gets_only_a_short_time(folder, found, monkeypatch):
    monkeypatch.setattr(gateway, "SECONDS", 0.25)
    list_servers(folder, hung={"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})
    assert "0.25" in found("server hung")
