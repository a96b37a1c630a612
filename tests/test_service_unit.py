"""`ryvna service`. Its units are checked as text, and never installed."""

import getpass
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from .support.process import Installation

AWKWARD = 'my 100% "own" $HOME\\data'


def words(unit, key):
    """Of every line that sets `key`, as systemd reads them."""
    values = [line.partition("=")[2] for line in unit.splitlines() if line.startswith(f"{key}=")]
    return [word.replace("%%", "%") for value in values for word in shlex.split(value)]


def verify(unit, folder, *flags):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no systemd-analyze.")
    (file := folder / "ryvna.service").write_text(unit)
    command = ["systemd-analyze", "verify", *flags, file]
    done = subprocess.run(command, env=os.environ | {"XDG_RUNTIME_DIR": str(folder)}, capture_output=True)
    # A line that it ignores is only a warning.
    assert (done.returncode, b"ryvna.service" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("flags", [[], ["--user"]])
def test_systemd_accepts_the_unit_whatever_the_paths_hold(tmp_path, flags):
    folder, backups = tmp_path / AWKWARD, tmp_path / "back %z ups"
    unit = Installation(folder).run("service", *flags, env={"RYVNA_BACKUP_DIR": str(backups)}).stdout
    verify(unit, tmp_path, *flags)
    assert words(unit, "ExecStart")[-3:] == ["serve", "--data-dir", str(folder)]
    assert f"RYVNA_BACKUP_DIR={backups}" in words(unit, "Environment")
    assert words(unit, "User") == ([] if flags else [getpass.getuser()])


@pytest.mark.parametrize("name", ["a 100% $b", "it's"])
def test_systemd_finds_a_program_in_an_awkward_folder(tmp_path, name):
    (tmp_path / name).symlink_to(sys.prefix)
    python = str(tmp_path / name / "bin/python")
    unit = Installation(tmp_path / "data", python).run("-m", "ryvna", "service").stdout
    verify(unit, tmp_path)
    assert python in [word.removeprefix(":") for word in words(unit, "ExecStart")]


def test_only_the_data_and_the_backups_are_writable(tmp_path):
    done = Installation("/srv/no such ryvna").run("service", env={"RYVNA_BACKUP_DIR": "/mnt/no such disk"})
    assert words(done.stdout, "ProtectSystem") == ["strict"]
    assert words(done.stdout, "ReadWritePaths")[-2:] == ["/srv/no such ryvna", "-/mnt/no such disk"]
    assert "mkdir -p -m 700 '/srv/no such ryvna' '/mnt/no such disk'" in done.stderr


def test_data_in_the_temporary_folder_is_not_hidden_from_the_service():
    assert words(Installation("/var/tmp/ryvna").run("service").stdout, "PrivateTmp") == []


@pytest.mark.parametrize(("port", "capabilities"), [(7986, []), (443, ["CAP_NET_BIND_SERVICE"])])
def test_only_a_low_port_brings_a_capability(installation, port, capabilities):
    installation.folder.mkdir()
    (installation.folder / "ryvna.toml").write_text(f"port = {port}")
    assert words(installation.run("service").stdout, "AmbientCapabilities") == capabilities


def test_a_secret_is_left_out_and_its_variable_is_named(installation):
    done = installation.run("service", env={"RYVNA_METRICS_TOKEN": "hush-hush"})
    assert "hush-hush" not in done.stdout + done.stderr
    assert "RYVNA_METRICS_TOKEN" in done.stderr


def test_a_path_cannot_add_a_line(tmp_path):
    assert "control character" in Installation(tmp_path / "data\nUser=root").fails("service")
