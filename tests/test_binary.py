"""The executable, with no Python to find and no variable but those a test gives it. `make test-binary` runs these."""

import json
import os
import platform
import shlex
import shutil
import signal
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from bench.__main__ import main as bench

from .support.assistant import sdk_client
from .support.browser import make_account, serve_fresh
from .support.channel import Host, started
from .support.process import Installation
from .support.upstreams import list_servers, on_sdk_over_http, plain
from .test_service_unit import verify, words

pytestmark = pytest.mark.binary

DIST = Path(__file__).parents[1] / "dist"
BUILT = DIST / f"ryvna-linux-{platform.machine()}"


class Bare(Installation):
    """Its `program` is a script that empties the environment, and then runs `file`."""

    def __init__(self, root, **variables):
        super().__init__(root / "data", str(root / "bare"))
        self.file, self.unpacked = root / "my bin" / "ryvna", root / "home/.local/lib/ryvna"
        self.file.parent.mkdir()
        shutil.copy(BUILT, self.file)
        self.set(**variables)

    def set(self, **variables):
        root = self.folder.parent
        self.variables = {"HOME": root / "home", "PATH": root / "empty", "TMPDIR": root / "none"} | variables
        given = [f"{name}={value}" for name, value in self.variables.items()]
        command = ["env", "-i", *given, str(self.file), "--data-dir", str(self.folder)]
        Path(self.program).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        Path(self.program).chmod(0o755)

    def replace_file(self):
        """As an upgrade would, but with something that cannot stand in for the running build."""
        self.file.write_text("#!/bin/sh\nexit 1\n")


@pytest.fixture
def installation(tmp_path):
    with Bare(tmp_path) as bare:
        yield bare


def connected(installation, **variables):
    """A running server, and a key that the client commands now use."""
    installation.account()
    server, key = installation.serve(), installation.key("Laptop")
    installation.set(RYVNA_URL=server.url, RYVNA_API_KEY=key["api_key"], **variables)
    return server, key


def eventually(found):
    deadline = time.monotonic() + 60
    while not found():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_sums_cover_the_executable_and_a_wheel_with_the_dashboard():
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=DIST, text=True)
    (wheel,) = DIST.glob("*.whl")
    assert checked.splitlines() == [f"{wheel.name}: OK", f"{BUILT.name}: OK"]
    assert any(name.endswith(".css") for name in zipfile.ZipFile(wheel).namelist())


def test_it_has_every_command(installation, tmp_path):
    for command in ("--help", "reference"):
        assert installation.run(command).stdout == Installation(tmp_path).run(command).stdout


def test_first_run_then_pages_and_an_import_after_the_file_was_replaced(browser, installation):
    served = serve_fresh(installation)
    printed = next(line for line in served.stdout if "For a new link" in line).partition("run: ")[2]
    assert shlex.split(printed)[0] == str(installation.file)
    link = subprocess.check_output(printed, shell=True, env=installation.variables, text=True)
    installation.replace_file()
    page = browser.open(next(word for word in link.split() if "/setup/" in word))
    make_account(page)
    page.goto(f"{served.url}/memory/import")
    graph = b'{"name": "Rex", "observations": ["A beagle"]}\n'
    page.get_by_label("File to import").set_input_files({"name": "a.jsonl", "mimeType": "", "buffer": graph})
    page.get_by_role("checkbox", name="Dry run").uncheck()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("1 imported", timeout=30_000)
    page.goto(f"{served.url}/memory")
    expect(page.get_by_text("A beagle")).to_be_visible()
    links = page.locator("nav a[href^='/']").evaluate_all("links => links.map(link => link.href)")
    assert links and all(page.request.get(link).ok for link in links)


async def test_an_assistant_searches_by_meaning(installation, model_folder):
    _, key = connected(installation)
    installation.run("search", "install", "--from", model_folder)
    async with sdk_client(key["mcp_url"], key["api_key"]) as client:
        for content in ("my dog is a beagle", "I drive a Toyota Corolla"):
            await client.call_tool("ryvna_memory_save", {"content": content})
        eventually(lambda: installation.json("search", "status")["pending"] == 0)
        found = await client.call_tool("ryvna_memory_search", {"query": "pet"})
    assert [hit["excerpt"] for hit in found.structured_content["data"]["results"]] == ["my dog is a beagle"]


def test_the_daily_backup_runs_and_can_be_restored(installation, tmp_path):
    installation.account()
    installation.set(RYVNA_BACKUP_DIR=tmp_path / "backups")
    server = installation.serve()
    elsewhere = ["--data-dir", tmp_path / "restored"]
    eventually(
        lambda: not installation.run("restore", tmp_path / "backups", *elsewhere, check=False).returncode
    )
    assert "ana" in installation.run("account", "list", *elsewhere).stdout
    server.terminate()
    assert server.wait(30) == 0


async def test_the_channel_starts_as_its_printed_configuration_says(installation):
    server, key = connected(installation)
    installation.run("channel", "login", "--url", server.url, "--key-stdin", input=key["api_key"])
    (entry,) = json.loads(installation.run("channel", "print-config").stdout)["mcpServers"].values()
    assert entry["command"] == str(installation.file)
    installation.set(RYVNA_URL=server.url, RYVNA_API_KEY=installation.key("Phone")["api_key"])
    async with started(
        *entry["args"], program=entry["command"], kind=Host, env=installation.variables
    ) as host:
        await host.greet()
        installation.run("send", "Laptop", "Tea is ready ☕")
        assert "Tea is ready" in (await host.event())["content"]


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/own"}])
async def test_the_gateway_runs_servers_in_the_environment_that_it_was_given(installation, own):
    installation.set(**own)
    with on_sdk_over_http("streamable-http") as url:
        list_servers(installation.folder, near=plain(), far={"url": url, "tier_override": "t0"})
        _, key = connected(installation)
        for name in ("near", "far"):
            installation.run("mcp", "grant", name, key["connection_id"])
        async with sdk_client(key["mcp_url"], key["api_key"]) as client:
            about = await client.call_tool("mcp__near__about", {})
            assert (await client.call_tool("mcp__far__echo", {"text": "hi"})).content[0].text == "hi"
    seen = json.loads(about.content[0].text)["env"]
    assert {name: value for name, value in seen.items() if name.startswith(("LD_", "_PYI"))} == own


async def test_a_watching_command_gets_nothing_of_the_executable(installation):
    server, key = connected(installation)
    installation.set(RYVNA_URL=server.url, RYVNA_API_KEY=installation.key("Phone")["api_key"])
    installation.run("send", "Laptop", "Ping")
    installation.set(RYVNA_URL=server.url, RYVNA_API_KEY=key["api_key"])
    script = 'echo "[$(export -p | command -p grep -cE "LD_LIBRARY|_PYI|LAUNCHER")]"'
    async with started("inbox", "--watch", "--exec", script, program=installation.program) as watcher:
        assert await watcher.read() == [0]


def test_a_kill_ends_the_server_and_the_next_start_needs_no_help(installation):
    server = installation.serve()
    server.kill()
    assert server.wait() == -signal.SIGKILL
    with urlopen(f"{installation.serve().url}/healthz") as answer:
        assert answer.status == 200


def test_first_starts_at_once_share_one_copy(installation):
    with ThreadPoolExecutor() as pool:
        list(pool.map(installation.run, ["--version"] * 3))
    assert len(list(installation.unpacked.iterdir())) == 1


def test_a_cut_download_is_named_and_leaves_nothing(installation):
    os.truncate(installation.file, BUILT.stat().st_size // 2)
    done = installation.run("--version", check=False)
    assert (done.returncode, "damaged" in done.stderr) == (1, True)
    assert list(installation.unpacked.iterdir()) == []


def test_an_old_build_is_removed_once_nothing_runs_from_it(installation):
    server = installation.serve()
    (current,) = installation.unpacked.iterdir()
    old, foreign = current.rename(current.with_name(f"ryvna-{'0' * 16}")), current.with_name("ryvna-notes")
    foreign.mkdir()
    for folder in (old, foreign):
        os.utime(folder, (0, 0))
    installation.run("--version")
    assert old.exists()
    server.kill()
    server.wait()
    installation.run("--version")
    assert set(installation.unpacked.iterdir()) == {current, foreign}


def test_its_unit_names_the_file_that_an_upgrade_replaces(installation, tmp_path):
    unit = installation.run("service").stdout
    verify(unit, tmp_path)
    assert words(unit, "ExecStart")[:2] == [f":{installation.file}", "serve"]


def test_the_benchmark_measures_it():
    quick = ["--clients", "2", "--seconds", "0.01", "--rounds", "1", "--json"]
    run = CliRunner().invoke(bench, ["binary", *quick], catch_exceptions=False)
    figures = {figure["name"]: figure["value"] for figure in json.loads(run.stdout)["figures"]}
    assert figures["binary_first_ready"] > 0 and figures["binary_inbox"] > 0
