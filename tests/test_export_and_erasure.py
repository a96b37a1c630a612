import io
import json
import zipfile
from contextlib import nullcontext
from pathlib import PurePosixPath

import pytest
import trio
import yaml
from click.testing import CliRunner

from ryvna.cli import export as export_command
from ryvna.core import erasure
from ryvna.core.errors import RyvnaError
from ryvna.core.identity import pairing
from ryvna.core.identity.records import ACCOUNTS
from ryvna.core.identity.scopes import FULL_ACCESS
from ryvna.core.messages.deleting import delete_message
from ryvna.core.wake import notices, targets

LARGE = bytes(range(256)) * 5000
TITLE = '../a: "b"\n---\u2028\x85🦉'
NAMES = ["../../escape", "/root", "a\\b", "a/b", "A/B", "CON", "..", "🦉" * 255, "a\0"]


@pytest.fixture
async def filled(server, laptop, phone, friend):
    """Ana has one of everything. All that is hers holds the word "hers"."""
    kept = await laptop.call("memory_save", content="hers at first", tags=["hers"], idempotency_key="a")
    await phone.call(
        "memory_update", memory_id=kept["memory_id"], expected_version=1, content="hers\r\n---\n", title=TITLE
    )
    gone = await laptop.call("memory_save", content="hers in the trash")
    await laptop.call("memory_delete", memory_id=gone["memory_id"], expected_version=1)
    # Not trusted, so it is refused before any look-up.
    await server.as_owner(targets.choose, phone.id, "webhook", "http://hers.invalid")
    for number in range(120):
        await laptop.call("connection_message_send", to="@phone", body=f"hers {number}")
    await server.as_owner(
        delete_message, (await laptop.call("connection_message_send", to="@owner", body="a"))["message_id"]
    )
    for name in NAMES:
        await laptop.call("file_save_text", name=name, text=f"hers {name}")
    old = await laptop.call("file_save_text", name="hers.txt", text="hers")
    large = await laptop.upload(
        "hers.bin", LARGE, file_id=old["file_id"], expected_current_version_id=old["version_id"]
    )
    await laptop.put(await laptop.call("file_upload_begin", name="hers, unfinished", size=1), b"!")
    await server.as_owner(pairing.begin, "hers", FULL_ACCESS)
    theirs = await friend.call("file_save_text", name="theirs", text="not exported")
    await friend.call("memory_save", content="not exported")
    await laptop.call(
        "message_send", to="cara", body="hers, with a file", attachment_version_ids=large["version_id"]
    )
    return await friend.call(
        "message_send", to="ana", body="from Cara", attachment_version_ids=theirs["version_id"]
    )


def lines(archive, name):
    return [json.loads(line) for line in archive.read(name).splitlines()]


async def exported(server):
    response = await (await server.browser()).post("/settings/export")
    assert response.headers["content-disposition"].startswith('attachment; filename="ryvna-ana-')
    return zipfile.ZipFile(io.BytesIO(response.content))


async def test_an_export_holds_everything_of_one_account_and_no_credential(server, laptop, filled):
    archive = await exported(server)
    (page,) = [name for name in archive.namelist() if name.startswith("memories/")]
    _, front, content = archive.read(page).decode().split("---\n", 2)
    assert (yaml.safe_load(front)["title"], yaml.safe_load(front)["tags"], content) == (
        TITLE,
        ["hers"],
        "hers\r\n---\n",
    )
    assert [row["content"] for row in lines(archive, "revisions.jsonl")] == [
        "hers at first",
        "hers\r\n---\n",
        "hers in the trash",
    ]
    assert sum(name.startswith("trash/memories/") for name in archive.namelist()) == 1

    files = {row["name"]: archive.read(row["path"]) for row in lines(archive, "files.jsonl")}
    assert files == {name: f"hers {name}".encode() for name in NAMES} | {
        "hers.txt": b"hers",
        "hers.bin": LARGE,
    }
    assert [row["body"] for row in lines(archive, "messages/direct.jsonl")] == [
        f"hers {n}" for n in range(120)
    ]
    assert [row["from"] for row in lines(archive, "messages/contacts.jsonl")] == ["ana", "cara"]
    assert sum(row["messages"] for row in lines(archive, "notices.jsonl")) == 120

    everything = b"".join(archive.read(name) for name in archive.namelist())
    secrets = (b"not exported", b"ryvna_key", b"RYVNA_PAIR", b"argon2", b"whsec_", b"hers.invalid")
    assert not any(secret in everything for secret in secrets)
    assert (await server.visitor().post("/settings/export")).headers["location"] == "/login"


async def test_an_export_names_nothing_that_passed_between_other_people(server, laptop, stranger):
    await server.connect("Desk", account="cara")
    await server.introduce("ben", "cara")
    await server.as_owner(targets.choose, stranger.id, "webhook", "http://his.invalid", account="ben")
    await server.as_owner(
        lambda owner: notices.queue(owner.tx, owner.now, owner.account.id, stranger.id, notices.TEST),
        account="ben",
    )
    archive = await exported(server)
    assert (lines(archive, "contacts.jsonl"), lines(archive, "notices.jsonl")) == ([], [])
    assert not any(stranger.id.encode() in archive.read(name) for name in archive.namelist())


async def test_names_in_an_export_neither_escape_nor_collide(server, filled):
    names = (await exported(server)).namelist()
    assert len({name.casefold() for name in names}) == len(names)
    for name in names:
        parts = PurePosixPath(name).parts
        assert not name.startswith("/") and ".." not in parts and "\\" not in name
        assert max(len(part.encode()) for part in parts) <= 255


async def test_the_export_command_overwrites_nothing_and_names_what_is_damaged(
    server, filled, installation, tmp_path
):
    target = tmp_path / "ana.zip"
    report = await trio.to_thread.run_sync(installation.json, "export", "ana", str(target))
    assert report == {"memories": 2, "file_versions": len(NAMES) + 2, "problems": []}
    assert target.stat().st_mode & 0o077 == 0
    assert "exists" in await trio.to_thread.run_sync(installation.fails, "export", "ana", str(target))
    assert zipfile.ZipFile(target).testzip() is None

    for blob in (server.folder / "blobs").glob("upl_*"):
        blob.write_bytes(b"")
    assert "damaged" in await trio.to_thread.run_sync(
        installation.fails, "export", "ana", str(tmp_path / "b.zip")
    )
    manifest = json.loads(zipfile.ZipFile(tmp_path / "b.zip").read("ryvna.json"))
    assert manifest["file_versions"] == len(NAMES) + 1 and "hers.bin" in manifest["problems"][0]


async def erased(server):
    def done():
        with server.service.store.read() as tx:
            return (
                not any(account.erasing for account in ACCOUNTS.scan(tx))
                and not server.contents()["doomed_blobs"]
            )

    await server.until(done)


@pytest.mark.parametrize("restart", [False, True])
async def test_deleting_an_account_leaves_contacts_only_what_they_wrote(
    server, laptop, friend, filled, restart
):
    await server.as_owner(erasure.begin)
    if restart:
        await server.restart()
    assert not (await laptop.attempt("account_get"))["ok"]
    await erased(server)
    await laptop.refused("INVALID_CREDENTIAL", "account_get")
    assert not any(word in repr(server.contents()) for word in ("hers", "Laptop", "ana@example.org"))
    assert not list((server.folder / "blobs").glob("upl_*"))

    history = await friend.call("conversation_get", conversation_id=filled["conversation_id"])
    assert ([message["body"] for message in history["messages"]], history["unread"]) == (["from Cara"], 0)
    profile = await friend.call("account_get")
    assert (profile["pending"]["contact"], profile["usage"]["contacts"], profile["usage"]["messages"]) == (
        0,
        0,
        1,
    )
    assert (await friend.call("file_list", shared_with_me=True))["files"] == []
    assert len((await friend.call("memory_search", query="exported"))["results"]) == 1
    await friend.refused("NOT_FOUND", "message_send", to="ana", body="hello")
    await server.as_owner(delete_message, filled["message_id"], account="cara")
    with pytest.raises(RyvnaError, match="is taken"):
        await server.connect("Again")


async def test_when_every_account_is_deleted_no_table_holds_anything_of_them(server, filled, installation):
    """This fails when a new table is not erased."""
    await server.restart()
    await server.as_owner(erasure.begin)
    await trio.to_thread.run_sync(installation.run, "account", "delete", "cara", "--yes")
    await erased(server)
    left = {name for name, rows in server.contents().items() if rows}
    assert left == {"meta", "secrets", "search_built", "handles", "expiries"}
    server.jump(days=400)
    await server.until(lambda: not server.contents()["expiries"])


def test_deleting_asks_first_and_spares_the_last_administrator(installation):
    installation.run("account", "create", "ana", "--email", "ana@example.org", "--admin")
    installation.account("ben")
    assert "last administrator" in installation.fails("account", "delete", "ana", "--yes")
    assert installation.run("account", "delete", "ben", input="n\n", check=False).returncode != 0
    assert len(installation.json("account", "list")) == 2
    installation.run("account", "delete", "ben", input="y\n")
    assert [each["handle"] for each in installation.json("account", "list")] == ["ana"]
    installation.run("account", "create", "ben2", "--email", "ben@example.org")


async def test_no_last_use_is_noted_for_a_deleted_account(server, laptop, stranger):
    for each in (laptop, stranger):
        await each.call("account_get")
    await server.as_owner(erasure.begin)
    await erased(server)
    await server.restart()
    assert [key for key, _ in server.contents()["last_used"]] == [f"{stranger.id}\0".encode()]


async def test_emptying_the_trash_does_not_upset_an_export(server, laptop):
    more_than_the_sockets_hold = bytes(40 * 2**20)
    for name in "ab":
        saved = await laptop.upload(name, more_than_the_sockets_hold)
        await laptop.call(
            "file_delete", file_id=saved["file_id"], expected_current_version_id=saved["version_id"]
        )
    ana = await server.browser()
    async with ana.stream("POST", "/settings/export") as response:
        pieces = response.aiter_bytes()
        first = await anext(pieces)
        await ana.post("/files/trash/empty", data={"until": server.clock().isoformat()})
        await server.until(lambda: not list(server.service.blobs.names()))
        archive = zipfile.ZipFile(io.BytesIO(first + b"".join([each async for each in pieces])))
    assert json.loads(archive.read("ryvna.json"))["problems"] == []
    (begun,) = lines(archive, "files.jsonl")
    assert archive.read(begun["path"]) == more_than_the_sockets_hold


async def test_the_export_command_fails_if_the_account_is_deleted_meanwhile(
    server, laptop, installation, tmp_path, monkeypatch
):
    def delete_the_account(done, total):
        installation.run("account", "delete", "ana", "--yes", check=False)

    await laptop.upload("a", LARGE[: 600 * 1024])
    monkeypatch.setattr(export_command, "progress_bar", lambda words: nullcontext(delete_the_account))
    arguments = ["ana", str(tmp_path / "ana.zip"), "--data-dir", str(server.folder)]
    await server.stop()
    done = CliRunner().invoke(export_command.export, arguments)
    await server.start()
    assert "was deleted" in str(done.exception) and not (tmp_path / "ana.zip").exists()
