import json
import os
import random
import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from bench import filling
from ryvna.core import backups
from ryvna.core.files import trash
from ryvna.core.gateway import approvals, grants
from ryvna.core.gateway.records import GRANTS, Request
from ryvna.core.identity import connections, credentials
from ryvna.core.identity.records import ACCOUNTS
from ryvna.service import cleanup
from ryvna.service.backups import daily, making, shelf
from ryvna.service.folder import open_store
from ryvna.service.model import model_files
from ryvna_storage import StoreFull, disk

from .support.assistant import Assistant
from .support.oauth import App, error_of

DATA = random.Random(1).randbytes(200_000)
OTHER_FILE_SYSTEM = "/dev/shm" if Path("/dev/shm").exists() else None


@pytest.fixture
def target(tmp_path):
    return tmp_path / "backups"


@pytest.fixture
def ryvna(installation):
    """A command's JSON, or with `how` another of `Installation`'s answers. The server goes on meanwhile."""

    async def run(*args, how="json", **options):
        return await trio.to_thread.run_sync(partial(getattr(installation, how), *args, **options))

    return run


@pytest.fixture
def restore(server, ryvna, tmp_path):
    """Restores on a new folder, and moves the server there."""

    async def run(path, *options):
        await server.stop()
        server.folder = tmp_path / "new" / "data"
        server.settings = replace(server.settings, data_dir=str(server.folder))
        await ryvna("restore", path, "--data-dir", server.folder, *options)
        await server.start()

    return run


def files_in(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name
    }


def blobs_in(folder):
    return [path for path in (folder / "blobs").iterdir() if path.is_file()]


def flip(path):
    data = path.read_bytes()
    middle = len(data) // 2
    path.write_bytes(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])


async def purge(server, assistant, file):
    await assistant.call(
        "file_delete", file_id=file["file_id"], expected_current_version_id=file["version_id"]
    )
    await server.as_owner(trash.empty_trash_step, server.clock())


async def make_administrator(server):
    await server.as_owner(lambda o: ACCOUNTS.put(o.tx, (o.account.id,), replace(o.account, admin=True)))


async def test_commands_succeed_while_16_clients_write(server, ryvna, restore, target):
    server.settings = replace(server.settings, rate_limit=0)
    await server.restart()
    clients = [await server.connect(f"Writer {n}") for n in range(16)]
    saved, done = [], trio.Event()

    async def write(client):
        for n in count():
            if done.is_set():
                return
            saved.append((client, await client.upload(f"{client.id}-{n}", f"{client.id}-{n}".encode())))

    async with trio.open_nursery() as nursery:
        for client in clients:
            nursery.start_soon(write, client)
        await ryvna("key", "create", "ana", "--label", "New")
        await server.until(lambda: saved)
        before = list(saved)
        assert (await ryvna("backup", target))["problems"] == []
        await ryvna("check")
        done.set()
    assert 0 < len(before) < len(saved)

    await restore(target, "--keep-access")
    await ryvna("check", "--data-dir", server.folder)
    restored = {each["file_id"] for page in await clients[0].pages("file_list") for each in page["files"]}
    assert restored >= {file["file_id"] for _, file in before}


async def test_a_blob_is_copied_again_only_if_its_copy_has_rotted(laptop, ryvna, target):
    await laptop.upload("one", DATA)
    await ryvna("backup", target)
    (copy,) = blobs_in(target)
    inode, whole = copy.stat().st_ino, copy.read_bytes()
    await laptop.upload("two", DATA[::-1])
    again = await ryvna("backup", target)
    assert (again["blobs"], again["blobs_copied"], copy.stat().st_ino) == (2, 1, inode)
    flip(copy)
    assert (await ryvna("backup", target))["blobs_copied"] == 1
    assert copy.read_bytes() == whole
    assert {path.stat().st_mode & 0o077 for path in (target, *target.rglob("*"))} == {0}


async def test_removing_a_blob_waits_for_a_running_backup(server, laptop, installation, target):
    file = await laptop.upload("one", DATA)
    (blob,) = blobs_in(server.folder)
    attempts = []

    def note(*args):
        try:
            return remove(*args)
        finally:
            attempts.append(blob.exists())

    remove = cleanup.remove_some_blobs
    with pytest.MonkeyPatch.context() as patch, disk.locked(blob.parent, shared=True):
        patch.setattr(cleanup, "remove_some_blobs", note)
        await purge(server, laptop, file)
        await server.until(lambda: attempts)
    assert attempts[0] is True
    await server.until(lambda: not blob.exists())


def test_a_backup_keeps_blobs_from_being_removed_from_start_to_end(installation, target):
    installation.account()
    steps = []

    def look(step, done, total):
        with pytest.raises(BlockingIOError), disk.locked(installation.folder / "blobs", wait=False):
            pass
        steps.append(step)

    making.back_up(installation.folder, target, look)
    assert steps


async def test_a_restore_from_another_file_system_brings_back_everything(
    server, laptop, phone, friend, ryvna, restore, model_folder
):
    (server.folder / "ryvna.toml").write_text("rate_limit = 77\n")
    (server.folder / ".mcp.json").write_text('{"mcpServers": {}}')
    app = await App.registered(server)
    tokens = await app.sign_in()
    file = await laptop.upload("photo.jpg", DATA)
    await laptop.call("memory_save", content="The gate code is 2071.")
    await laptop.call("message_send", to="cara", body="here", attachment_version_ids=[file["version_id"]])
    await laptop.call("connection_message_send", to="@phone", body="kept")
    with tempfile.TemporaryDirectory(dir=OTHER_FILE_SYSTEM) as elsewhere:
        shutil.copytree(model_folder, model_files.folder_in(server.folder))
        await ryvna("backup", elsewhere)
        await restore(elsewhere, "--keep-access")

    assert (server.folder / "ryvna.toml").read_text() == "rate_limit = 77\n"
    assert (server.folder / ".mcp.json").read_text() == '{"mcpServers": {}}'
    assert model_files.is_installed(server.folder)
    assert server.folder.stat().st_mode & 0o077 == 0
    assert "2071" in json.dumps(await phone.call("memory_search", query="gate"))
    assert [each["body"] for each in (await phone.call("connection_inbox_get"))["messages"]] == ["kept"]
    assert (await friend.get(await friend.download_url(file))).content == DATA
    assert await app.works(await app.refresh(tokens))


async def test_without_keep_access_nothing_gets_in_until_reconnected(
    server, laptop, phone, friend, ryvna, restore, target
):
    app = await App.registered(server)
    tokens = await app.sign_in()
    file = await laptop.upload("photo.jpg", DATA)
    await laptop.call("message_send", to="cara", body="here", attachment_version_ids=[file["version_id"]])
    await laptop.call("connection_message_send", to="@phone", body="kept")
    await server.as_owner(grants.grant, laptop.id, "notes")
    await ryvna("backup", target)
    await server.as_owner(connections.revoke, laptop.id)
    await restore(target)

    for assistant in (laptop, phone, friend):
        await assistant.refused("INVALID_CREDENTIAL", "account_get")
    assert not await app.works(tokens)
    assert error_of(await app.try_refresh(tokens)) == "invalid_grant"
    assert await server.as_owner(lambda owner: list(GRANTS.scan(owner.tx))) == []

    def reconnect(owner, old):
        key = credentials.issue_key(owner.tx, connections.reconnect(owner, old.id, None, None))
        return Assistant(server, old.id, key)

    phone, friend = (
        await server.as_owner(reconnect, phone),
        await server.as_owner(reconnect, friend, account="cara"),
    )
    assert [each["body"] for each in (await phone.call("connection_inbox_get"))["messages"]] == ["kept"]
    assert len((await friend.call("inbox_get"))["conversations"]) == 1
    await friend.refused("NOT_FOUND", "file_get", file_id=file["file_id"], version_id=file["version_id"])


@pytest.mark.parametrize("options", [[], ["--keep-access"]])
async def test_receipts_sign_ins_and_approvals_are_void(
    server, laptop, phone, ryvna, restore, target, options
):
    await laptop.call("connection_message_send", to="@phone", body="kept")
    receipt = (await phone.call("connection_inbox_get"))["receipt"]
    app = await App.registered(server)
    code = await app.code()
    request = Request("notes", "mcp__notes__add", "{}", "t2")
    await server.as_owner(
        lambda o: approvals.ask(replace(o, connection=connections.assistant(o, laptop.id)), request)
    )
    assert (await app.browser.get("/")).status_code == 200
    await ryvna("backup", target)
    await restore(target, *options)

    assert not (await phone.attempt("connection_inbox_ack", receipt=receipt))["ok"]
    assert (await app.browser.get("/")).status_code == 303
    assert error_of(await app.exchange(code)) == "invalid_grant"
    assert await server.as_owner(approvals.current) == []
    if options:
        fresh = (await phone.call("connection_inbox_get"))["receipt"]
        await phone.call("connection_inbox_ack", receipt=fresh)


async def test_a_restore_ends_what_was_always_allowed(server, laptop, ryvna, restore, target):
    def allow_always(owner):
        request = Request("notes", "mcp__notes__add", "{}", "t2")
        approvals.ask(replace(owner, connection=connections.assistant(owner, laptop.id)), request)
        approvals.decide(owner, approvals.current(owner)[0].id, "always")
        return approvals.permissions(owner)

    assert await server.as_owner(allow_always)
    await ryvna("backup", target)
    await restore(target)
    assert await server.as_owner(approvals.permissions) == []


def test_one_backup_can_be_named_and_the_present_store_is_moved_aside(installation, target):
    installation.account("ana")
    first = installation.json("backup", target)["path"]
    installation.account("ben")
    installation.run("backup", target)
    aside = installation.json("restore", first)["moved_aside"]
    assert "ben" not in installation.run("account", "list").stdout
    assert "ben" in installation.run("account", "list", "--data-dir", aside).stdout


async def test_a_damaged_backup_is_refused_and_changes_nothing(server, laptop, ryvna, target):
    (server.folder / "ryvna.toml").write_text("rate_limit = 77\n")
    await laptop.upload("one", DATA)
    backup = Path((await ryvna("backup", target))["path"])
    await server.stop()
    before, (blob,) = files_in(server.folder), blobs_in(target)

    def cut(path):
        os.truncate(path, path.stat().st_size // 2)

    def forget_settings(path):
        path.write_text(path.read_text().replace("ryvna.toml", "ryvna.tomm"))

    for path, harm in [
        (backup / "store" / "data.mdb", flip),
        (backup / "blobs.txt", cut),
        (backup / "ryvna.toml", Path.unlink),
        (backup / "backup.json", cut),
        (backup / "backup.json", forget_settings),
        (blob, flip),
    ]:
        whole = path.read_bytes()
        harm(path)
        assert "Nothing was changed" in await ryvna("restore", target, how="fails")
        assert files_in(server.folder) == before
        path.write_bytes(whole)
    cut(blob)
    assert blob.name in (await ryvna("restore", target, "--without-damaged-files"))["problems"][0]
    await server.start()


def test_restore_and_compact_refuse_beside_a_server_or_a_command(installation, target):
    installation.account()
    installation.run("backup", target)
    with open_store(installation.folder):
        for command in (["restore", target], ["compact"]):
            assert "Another command" in installation.fails(*command)
    installation.serve()
    for command in (["restore", target], ["compact"]):
        assert "already running" in installation.fails(*command)


@pytest.mark.skipif(os.geteuid() != 0, reason="Needs root.")
def test_root_does_not_replace_the_store_of_another_user(installation):
    installation.account()
    os.chown(installation.folder, 12345, -1)
    assert "as the owner" in installation.fails("compact")


async def test_compact_drops_what_was_deleted_and_keeps_the_rest(server, laptop, ryvna):
    await laptop.call("memory_save", content="The gate code is 2071.")
    await purge(server, laptop, await laptop.call("file_save_text", name="a.md", text="forget-me " * 6000))
    await server.stop()
    sizes = await ryvna("compact")
    assert sizes["bytes_after"] < sizes["bytes_before"]
    assert b"forget-me" not in (server.folder / "store" / "data.mdb").read_bytes()
    await server.start()
    assert "2071" in json.dumps(await laptop.call("memory_search", query="gate"))


def records_in(folder):
    with open_store(folder) as store, store.read() as tx:
        return {
            name: (database.flags(), list(tx.raw.cursor(database))) for name, database in tx.databases.items()
        }


def test_a_well_used_store_is_copied_record_for_record(installation, target, tmp_path):
    installation.account()
    filling.fill(tmp_path, 3000, random.Random(1))
    before = records_in(installation.folder)
    installation.run("compact")
    assert records_in(installation.folder) == before
    assert records_in(Path(installation.json("backup", target)["path"])) == before


def test_a_key_that_damage_put_out_of_order_costs_no_other_record(installation):
    with open_store(installation.folder, create=True) as store, store.write() as tx:
        for key in (b"key-one-1", b"key-two-2", b"key-two-3"):
            tx.raw.put(key, b"value", db=tx.databases["handles"])
    file = installation.folder / "store" / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"key-one", b"zey-one"))
    installation.run("compact")
    assert [key for key, _ in records_in(installation.folder)["handles"][1]] == [
        b"key-two-2",
        b"key-two-3",
        b"zey-one-1",
    ]


def test_a_mistyped_folder_creates_nothing(installation, target, tmp_path):
    assert "no store" in installation.fails("backup", target)
    assert "no store" in installation.fails("compact")
    assert "no backup" in installation.fails("restore", target)
    assert list(tmp_path.iterdir()) == []


def test_a_backup_never_replaces_what_is_not_its_own(installation, target):
    installation.account()
    (target / "unfinished").mkdir(parents=True)
    (target / "unfinished" / "novel.txt").write_text("Chapter 1")
    assert "already holds" in installation.fails("backup", target)
    assert "of its own" in installation.fails("backup", installation.folder / "backups")
    assert list(files_in(target).values()) == [b"Chapter 1"]


def back_up_daily(installation, target):
    return Path(making.back_up(installation.folder, target, lambda *_: None, daily=True).path)


def test_a_damaged_source_is_reported_and_pushes_no_good_backup_out(installation, target):
    installation.json("account", "create", "ana", "--email", "findable@example.org")
    good = [back_up_daily(installation, target) for _ in range(7)]
    store = installation.folder / "store" / "data.mdb"
    store.write_bytes(store.read_bytes().replace(b"findable@", b"gindable@"))
    assert "damaged" in installation.fails("backup", target, "--daily")
    damaged = [back_up_daily(installation, target) for _ in range(8)]
    assert shelf.backups_in(target) == good + damaged[-7:]


def test_neither_a_clock_set_back_nor_a_broken_backup_upsets_the_order(installation, target):
    installation.account()
    broken = back_up_daily(installation, target).rename(target / "2999-01-01T00-00-00.000000Z")
    (broken / "backup.json").write_text("{")
    made = [back_up_daily(installation, target) for _ in range(8)]
    assert shelf.backups_in(target) == [broken, *made[-7:]]


def last_attempt(server):
    with server.service.store.read() as tx:
        return backups.last_daily(tx)


async def next_attempt(server, **interval):
    before = last_attempt(server)
    if interval:
        server.jump(**interval)
    else:
        await server.restart()
    await server.until(lambda: last_attempt(server) != before)
    return last_attempt(server)


async def test_daily_backups_keep_seven_and_all_manual_ones(server, laptop, ryvna, target):
    await laptop.upload("kept", DATA)
    manual = Path((await ryvna("backup", target))["path"])
    brief = await laptop.upload("brief", b"for one day")
    server.settings = replace(server.settings, backup_dir=str(target))
    await next_attempt(server)
    await purge(server, laptop, brief)
    first = shelf.backups_in(target)[-1]
    for _ in range(7):
        assert len(blobs_in(target)) == 2
        assert (await next_attempt(server, days=1)).failure is None
    kept = shelf.backups_in(target)
    assert (len(kept), kept[0], first in kept, len(blobs_in(target))) == (8, manual, False, 1)


async def test_a_disk_that_is_not_mounted_is_a_failure_that_home_shows(server, laptop, stranger, tmp_path):
    await make_administrator(server)
    home, mount = await server.browser(), tmp_path / "usb"
    assert "There is no backup" in (await home.get("/")).text
    assert 'id="backup"' not in (await (await server.browser("ben")).get("/")).text

    server.settings = replace(server.settings, backup_dir=str(mount / "ryvna"))
    assert "mounted" in (await next_attempt(server)).failure
    assert not mount.exists()
    mount.mkdir()
    assert (await next_attempt(server, hours=1)).failure is None
    (made,) = shelf.backups_in(mount / "ryvna")
    for path in ("/", "/admin/health"):
        page = (await home.get(path)).text
        assert str(made) in page and "backup failed" not in page

    (mount / "ryvna").rename(tmp_path / "unplugged")
    await next_attempt(server, days=1)
    assert list(mount.iterdir()) == []
    for path in ("/", "/admin/health"):
        assert "Is its disk mounted?" in (await home.get(path)).text


def test_a_new_store_neither_hides_nor_pushes_out_the_backups_of_a_lost_one(installation, target, tmp_path):
    installation.account()
    lost = back_up_daily(installation, target)
    shutil.rmtree(installation.folder)
    installation.account()
    assert "another store" in installation.fails("backup", target, "--daily")
    assert shelf.backups_in(target) == [lost]

    installation.run("restore", target)
    moved = target.rename(tmp_path / "larger disk")
    assert back_up_daily(installation, moved) == shelf.backups_in(moved)[1]


async def test_a_daily_backup_that_cannot_be_noted_is_not_repeated_at_once(server, target, monkeypatch):
    def full(tx, attempt):
        raise StoreFull

    async def sleep(seconds):
        pauses.append(seconds)

    pauses = []
    monkeypatch.setattr(backups, "note_daily", full)
    monkeypatch.setattr(daily, "trio", SimpleNamespace(run_process=trio.run_process, sleep=sleep))
    monkeypatch.setattr(server.service, "settings", replace(server.settings, backup_dir=str(target)))
    await daily.run(server.service)
    assert (len(shelf.backups_in(target)), pauses) == (1, [24 * 3600])


def test_daily_backups_go_on_after_a_restore_a_compaction_and_moves(installation, target, tmp_path):
    installation.account()
    back_up_daily(installation, target)
    for command in (("restore", target), ("compact",)):
        installation.run(*command)
        installation.run("backup", target, "--daily")
    installation.environment["RYVNA_DATA_DIR"] = str(installation.folder.rename(tmp_path / "moved"))
    installation.run("backup", target, "--daily")
    installation.run("backup", tmp_path / "stick")
    installation.run("backup", moved := target.rename(tmp_path / "larger disk"), "--daily")
    assert len(shelf.backups_in(moved)) == 5


async def test_home_and_the_doctor_say_why_a_daily_backup_was_refused(server, laptop, ryvna, target):
    await make_administrator(server)
    (target / "2020-01-01T00-00-00.000000Z").mkdir(parents=True)
    server.settings = replace(server.settings, backup_dir=str(target))
    await next_attempt(server)
    assert "backups of another store" in (await (await server.browser()).get("/")).text
    # Its shell lacks the server's RYVNA_BACKUP_DIR.
    doctor = await ryvna("doctor", how="run", check=False, env={"RYVNA_PORT": str(server.port)})
    assert "backups of another store" in doctor.stdout
