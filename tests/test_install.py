"""Ryvna as people install it, away from this checkout. `make test-install` runs these."""

import subprocess
import sys
from pathlib import Path

import pytest

from .support.assistant import sdk_client
from .support.process import Installation

PROJECT = Path(__file__).parents[1]


def install(folder, source):
    def run(*command):
        subprocess.run(command, check=True, cwd=folder)

    run(sys.executable, "-m", "venv", "env")
    pip = folder / "env/bin/pip"
    requirement = f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", PROJECT)
        (requirement,) = folder.glob("*.whl")
    run(pip, "install", "--quiet", "--constraint", PROJECT / "constraints.txt", requirement)
    return str(folder / "env/bin/ryvna")


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_serves(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    with Installation(tmp_path / "data", install(tmp_path, source)) as installation:
        installation.serve()
        installation.account()
        key = installation.key("Laptop")
        async with sdk_client(key["mcp_url"], key["api_key"]) as client:
            await client.call_tool("ryvna_memory_save", {"content": "It installs."})
            found = await client.call_tool("ryvna_memory_search", {"query": "install"})
        assert found.structured_content["data"]["results"][0]["excerpt"] == "It installs."
