"""Stores that people already have must open in every later release."""

import sys

import pytest

from ryvna.core.catalog import SCHEMA
from ryvna.service import checking
from ryvna.service.folder import sole_store
from ryvna_storage import Store

from . import formats
from .formats.make import PHOTO, make
from .support.assistant import Assistant
from .support.process import Installation
from .support.server import running_server

VERSIONS = range(1, SCHEMA.format_version + 1)

NEXT_RELEASE = f"""#!{sys.executable}
import os
from ryvna.cli import main
from ryvna.core.catalog import SCHEMA
from ryvna.core.identity.records import ACCOUNTS
from msgspec.structs import replace

def shout(tx):
    for account in list(ACCOUNTS.scan(tx)):
        ACCOUNTS.put(tx, (account.id,), replace(account, display_name=account.display_name.upper()))
        if os.environ.get("FAIL"):
            raise OSError("The migration failed.")

SCHEMA.migrations = [*SCHEMA.migrations, shout]
SCHEMA.format_version += 1
main()
"""


def contents(store_folder):
    with Store(store_folder, SCHEMA) as store, store.read() as tx:
        return {name: list(tx.raw.cursor(tx.databases[name])) for name in SCHEMA.databases}


def problems(folder):
    return checking.check(folder, lambda *_: None).problems


def test_every_format_has_a_folder():
    missing = [each for each in VERSIONS if not (formats.HERE / str(each) / "store" / "data.mdb").exists()]
    assert missing == [], "run `python -m tests.formats.make`"


@pytest.mark.parametrize("source", [lambda target: formats.copy_of(SCHEMA.format_version, target), make])
def test_the_newest_folder_and_its_script_fill_every_table(tmp_path, source):
    source(tmp_path / "data")
    assert [name for name, rows in contents(tmp_path / "data" / "store").items() if not rows] == []
    assert problems(tmp_path / "data") == []


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_store_of_each_format_opens_whole(tmp_path, version):
    known = formats.copy_of(version, folder := tmp_path / "data")
    with sole_store(folder) as store, store.read() as tx:
        assert sum(1 for table in SCHEMA.tables for _ in table.scan(tx)) > 100
    assert problems(folder) == []

    async with running_server(folder) as server:
        laptop, phone = (Assistant(server, None, known["keys"][label]) for label in ("Laptop", "Phone"))
        (found,) = (await laptop.call("memory_search", query="jasmine"))["results"]
        assert found["memory_id"] == known["tea"]
        tea = await laptop.call("memory_get", memory_id=known["tea"])
        assert (tea["content"], tea["title"], tea["tags"]) == ("Drinks jasmine tea 茶", "Tea", ["food"])
        (first,) = (await laptop.call("memory_history", memory_id=known["tea"], revision=1))["revisions"]
        assert first["content"] == "Drinks green tea"
        direct = (await phone.call("connection_inbox_get"))["messages"]
        assert [(each["message_id"], each["body"]) for each in direct] == [
            (known["asked"], "Is the oven off?")
        ]
        (conversation,) = (await laptop.call("inbox_get"))["conversations"]
        assert [each["body"] for each in conversation["messages"]] == ["Thank you"]
        for file, data in ((known["notes"], b"# First"), (known["photo"], PHOTO)):
            assert (await laptop.get(await laptop.download_url(file))).content == data
    assert problems(folder) == []


@pytest.fixture
def next_release(tmp_path, installation):
    formats.copy_of(SCHEMA.format_version, installation.folder)
    program = tmp_path / "ryvna-next"
    program.write_text(NEXT_RELEASE)
    program.chmod(0o700)
    with Installation(installation.folder, program) as installed:
        yield installed


def test_the_server_upgrades_a_store_after_a_snapshot(installation, next_release):
    folder, now = installation.folder, SCHEMA.format_version
    before = contents(folder / "store")
    assert f"older format {now}. Start the server" in next_release.fails("account", "list")

    with next_release.serve() as server:
        server.terminate()
    assert [each["display_name"] for each in next_release.json("account", "list")] == ["ANA", "BEN"]
    assert next_release.json("check")["problems"] == []
    assert contents(folder / f"store-format-{now}") == before
    assert "Install a newer release" in installation.fails("serve", "--port", "0")


def test_a_failed_migration_changes_nothing(installation, next_release):
    before = contents(installation.folder / "store")
    assert "The migration failed" in next_release.fails("serve", "--port", "0", env={"FAIL": "1"})
    assert contents(installation.folder / "store") == before
    assert contents(installation.folder / f"store-format-{SCHEMA.format_version}") == before
