"""Importing, by the command and by the dashboard. Each format's reader has its tests elsewhere."""

import io
import json
import os
import unicodedata
import zipfile
from contextlib import closing
from functools import partial

import pytest
import trio

from ryvna.core import expiry
from ryvna.core.identity import accounts
from ryvna.core.importing import files
from ryvna.core.memory import owner as owners
from ryvna.core.memory.records import FINGERPRINTS

from .support.process import RYVNA

BINARY = bytes(range(256)) * 3000
NOTES = [
    {"content": "I have a beagle", "tags": ["pets"], "created_at": 1.6e9, "updated_at": 1.7e9},
    {"content": "I drink tea", "tags": [], "created_at": 1.5e9, "updated_at": 1.5e9},
]


@pytest.fixture
def run(server, installation):
    """The real command, beside the running server. Returns its report."""

    async def run(path, *flags, account="ana", check=True):
        command = partial(installation.run, "import", account, str(path), "--json", *flags, check=check)
        done = await trio.to_thread.run_sync(command)
        assert check or done.returncode
        return json.loads(done.stdout)

    return run


@pytest.fixture
def notes(tmp_path):
    def write(memories=NOTES):
        (path := tmp_path / "memories.json").write_text(json.dumps({"memories": memories}))
        return path

    return write


def counts(report):
    return report["imported"], report["skipped"], report["failed"]


async def memories(assistant):
    pages = await assistant.pages("memory_search")
    hits = [hit for page in pages for hit in page["results"]]
    return [await assistant.call("memory_get", memory_id=hit["memory_id"]) for hit in hits]


async def exported(server, account="ana"):
    return (await (await server.browser(account)).post("/settings/export")).content


async def test_times_and_tags_are_kept_under_one_activity_entry(server, laptop, run, notes):
    await laptop.call("memory_save", content="Saved today")
    assert counts(await run(notes())) == (2, 0, 0)
    today, beagle, tea = await memories(laptop)
    assert (today["content"], tea["content"], beagle["tags"]) == ("Saved today", "I drink tea", ["pets"])
    assert (beagle["created_at"], beagle["updated_at"]) == ("2020-09-13T12:26:40Z", "2023-11-14T22:13:20Z")
    found = await laptop.call("memory_search", query="beagles", tags=["pets"], until="2023-12-01")
    assert [hit["memory_id"] for hit in found["results"]] == [beagle["memory_id"]]
    assert (await (await server.browser()).get("/activity")).text.count("ran an import") == 1


async def test_a_future_time_becomes_the_present_and_an_early_one_is_kept(laptop, run, notes):
    times = {"future": "2999-01-01T00:00:00Z", "early": "1950-01-01T00:00:00Z"}
    await run(notes([{"content": name, "created_at": at} for name, at in times.items()]))
    await laptop.call("memory_save", content="afterwards")
    found = await memories(laptop)
    assert [each["content"] for each in found] == ["afterwards", "future", "early"]
    assert found[2]["created_at"] == times["early"]


async def test_what_is_over_a_limit_is_split_or_moved_and_never_cut(laptop, run, tmp_path):
    title, tags = "T" * 300, [f"tag{number}" for number in range(40)] + ["x" * 70]
    body = "\n\n".join(f"Paragraph {number}. " + "Words. " * 100 + "End." for number in range(100))
    (path := tmp_path / "long.md").write_text(f"---\ntitle: {title}\ntags: {json.dumps(tags)}\n---\n{body}")
    assert counts(await run(path)) == (3, 0, 0)
    parts = (await memories(laptop))[::-1]
    assert [each["title"][-7:] for each in parts] == ["… (1/3)", "… (2/3)", "… (3/3)"]
    assert all(each["tags"] == tags[:32] for each in parts)
    assert all(each["content"].endswith("End.\n\n") for each in parts[:2])
    assert "".join(each["content"] for each in parts) == f"{title}\n\n{body}\n\nTags: {', '.join(tags[32:])}"


async def test_a_second_import_brings_back_only_what_was_erased(server, laptop, run, notes):
    assert counts(await run(notes(NOTES + NOTES))) == (2, 2, 0)
    beagle, tea = await memories(laptop)
    await laptop.call("memory_update", memory_id=beagle["memory_id"], expected_version=1, content="A cat")
    await laptop.call("memory_delete", memory_id=tea["memory_id"], expected_version=1)
    assert counts(await run(notes())) == (0, 2, 0)
    await server.as_owner(lambda owner: owners.empty_trash_step(owner, owner.now))
    assert counts(await run(notes())) == (1, 1, 0)
    assert [each["content"] for each in await memories(laptop)] == ["A cat", "I drink tea"]


async def test_a_dry_run_changes_nothing_and_foresees_the_quota(server, laptop, run, notes):
    await server.as_owner(accounts.set_limits, {"memories": 1})
    path, before = notes([NOTES[0], *NOTES]), server.contents()
    foreseen = await run(path, "--dry-run", check=False)
    assert server.contents() == before
    assert await run(path, check=False) == foreseen
    assert counts(foreseen) == (1, 1, 0)
    assert "limit of 1 for memories" in foreseen["stopped"]


async def test_a_killed_import_is_finished_without_doubles(server, laptop, installation, run, notes):
    path = notes([{"content": f"Note {number}"} for number in range(5000)])

    def some_are_in():
        with server.service.store.read() as tx:
            return FINGERPRINTS.first(tx)

    first = await trio.lowlevel.open_process(
        [RYVNA, "import", "ana", path], env=os.environ | installation.environment
    )
    await server.until(some_are_in)
    first.kill()
    await first.wait()
    imported, skipped, _ = counts(await run(path))
    assert skipped and imported + skipped == (await laptop.usage())["memories"] == 5000


@pytest.fixture
async def archive(server, laptop, run, notes, tmp_path):
    """Ana's export: four memories and four files, with history and trash."""
    await run(notes())
    kept = await laptop.call("memory_save", content=" first\r\n", tags=["a"])
    await laptop.call("memory_update", memory_id=kept["memory_id"], expected_version=1, title="../b: 🦉")
    gone = await laptop.call("memory_save", content="In the trash")
    await laptop.call("memory_delete", memory_id=gone["memory_id"], expected_version=1)
    old = await laptop.call("file_save_text", name="a/.b", text="trashed", content_type="image/x-odd")
    await laptop.call("file_delete", file_id=old["file_id"], expected_current_version_id=old["version_id"])
    await laptop.call("file_save_text", name="a/.b", text="")
    await laptop.upload("small.bin", b"\xff")
    old = await laptop.call("file_save_text", name="old.txt", text="text")
    await laptop.upload(
        "new.bin", BINARY, file_id=old["file_id"], expected_current_version_id=old["version_id"]
    )
    (path := tmp_path / "export.zip").write_bytes(await exported(server))
    return path


async def a_day_passes(server):
    server.jump(hours=25)
    await server.service.write(lambda tx, now: expiry.sweep(tx, now, 100))
    await server.until(lambda: not server.contents()["doomed_blobs"])


def essence(data):
    """All that an export says of memories and files, but for the ids that cannot be kept."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    revisions, listed = (
        [json.loads(line) for line in archive.read(name).splitlines()]
        for name in ("revisions.jsonl", "files.jsonl")
    )
    versions = [row | {"path": archive.read(row["path"]), "file_id": 0, "version_id": 0} for row in listed]
    return (
        {name: archive.read(name) for name in archive.namelist() if "memories/" in name},
        [row | {"connection_id": 0} for row in revisions],
        sorted(versions, key=lambda row: row["created_at"]),
    )


async def test_an_export_gives_a_new_account_the_same_and_its_own_nothing(
    server, laptop, stranger, run, archive
):
    assert counts(await run(archive, "--dry-run", account="ben")) == (8, 0, 0)
    assert counts(await run(archive, account="ben")) == (8, 0, 0)
    await a_day_passes(server)
    bens = await exported(server, "ben")
    assert essence(bens) == essence(archive.read_bytes())
    for name in ("memories", "memory_bytes", "file_versions", "file_bytes"):
        assert (await stranger.usage())[name] == (await laptop.usage())[name]
    assert counts(await run(archive, account="ben")) == counts(await run(archive)) == (0, 8, 0)


async def test_files_that_change_during_an_export_can_still_be_imported(
    server, laptop, stranger, run, tmp_path
):
    edited, deleted = [await laptop.call("file_save_text", name=name, text=name) for name in "ab"]
    await laptop.upload("more than the sockets hold", bytes(40 * 2**20))
    async with (await server.browser()).stream("POST", "/settings/export") as response:
        pieces = response.aiter_bytes()
        first = await anext(pieces)
        for saved, name, more in (
            (edited, "file_save_text", {"name": "c", "text": "c"}),
            (deleted, "file_delete", {}),
        ):
            await laptop.call(
                name, file_id=saved["file_id"], expected_current_version_id=saved["version_id"], **more
            )
        (path := tmp_path / "export.zip").write_bytes(first + b"".join([each async for each in pieces]))
    report = await run(path, account="ben")
    assert (report["imported"], report["problems"]) == (3, [])


async def test_an_export_that_a_mac_packed_again_keeps_its_files(server, laptop, stranger, run, tmp_path):
    await laptop.call("file_save_text", name="Résumé.txt", text="a")
    original = zipfile.ZipFile(io.BytesIO(await exported(server)))
    with zipfile.ZipFile(path := tmp_path / "again.zip", "w") as again:
        for name in original.namelist():
            again.writestr(unicodedata.normalize("NFD", f"ryvna-ana/{name}"), original.read(name))
        again.writestr(".DS_Store", b"")
    assert counts(await run(path, account="ben")) == (1, 0, 0)
    assert (await stranger.call("file_list"))["files"][0]["name"] == "Résumé.txt"


@pytest.mark.parametrize("inside", ["old", "copies/2026/old"])
async def test_an_export_among_notes_is_named_and_the_notes_go_in(stranger, run, archive, tmp_path, inside):
    zipfile.ZipFile(archive).extractall(tmp_path / "vault" / inside)
    (tmp_path / "vault/note.md").write_text("A note")
    report = await run(tmp_path / "vault", account="ben")
    assert [each["content"] for each in await memories(stranger)] == ["A note"]
    assert report["problems"] == [f"{inside}/: This is an export of Ryvna. Import that folder by itself."]


async def test_an_altered_export_is_held_to_the_rules_and_the_rest_goes_in(server, stranger, run, archive):
    original = zipfile.ZipFile(io.BytesIO(archive.read_bytes()))
    with zipfile.ZipFile(archive, "w") as altered:
        for name in original.namelist():
            data = original.read(name).replace(b"image/x-odd", b"a/b\\r\\nX: y")
            data = data.replace(b"I drink tea", b"x" * 32_001)
            altered.writestr(name, data[::-1] if data == BINARY else data)
    await stranger.upload("small.bin", b"his own")
    report = await run(archive, account="ben")
    assert report["imported"] == 4
    for words in ("revisions.jsonl:2: ", "files.jsonl:1: ", "listed SHA-256", "Another file has this name"):
        assert any(words in problem for problem in report["problems"])
    listed = await stranger.call("file_list")
    assert sorted(each["name"] for each in listed["files"]) == ["a/.b", "small.bin"]


async def test_the_blobs_of_a_file_that_was_never_added_are_removed(server, laptop):
    name = await server.as_owner(files.announce_blob)
    with closing(server.service.blobs.create(name)) as blob:
        blob.commit()
    await a_day_passes(server)
    assert not (server.folder / "blobs" / name).exists()


async def begin(browser, data, **fields):
    form = {"name": "m.json", "size": len(data)} | fields
    return (await browser.post("/memory/import", data=form, headers={"accept": "*/*"})).json()


async def test_the_dashboard_imports_an_upload_and_keeps_no_copy(server, laptop, stranger, notes):
    ana, data = await server.browser(), notes().read_bytes()
    begun = (await begin(ana, data))["data"]
    put = partial(server.http.put, begun["path"], content=data, headers=begun["headers"])
    assert [(await put()).status_code, (await put()).status_code] == [200, 401]
    async with ana.stream("GET", "/live") as live:
        async for _ in live.aiter_lines():
            if "2 imported, 0 skipped, 0 failed." in (await ana.get("/memory/import")).text:
                break
    assert len(await memories(laptop)) == 2
    assert "m.json" not in (await (await server.browser("ben")).get("/memory/import")).text
    assert not list((server.folder / "imports").iterdir())


async def test_an_upload_is_held_to_its_size(server, laptop):
    ana = await server.browser()
    assert (await begin(ana, b"", size=2**30 + 1))["error"]["code"] == "TOO_LARGE"
    begun = (await begin(ana, b"[]"))["data"]
    response = await server.http.put(begun["path"], content=BINARY, headers=begun["headers"])
    assert response.json()["error"]["code"] == "UPLOAD_MISMATCH"
    assert not list((server.folder / "imports").iterdir())


async def test_front_matter_with_no_field_of_its_own_stays_in_the_content(laptop, run, tmp_path):
    rest = "# Ask for Kim\nphone: 555 0100 #2\nhours:\n- nine\nname: Surgery\ndate: 2020-01-02"
    pages = {
        "a.md": ("phone: 555 0100", "", "phone: 555 0100"),
        "b.md": ("title: Buy milk", "", "title: Buy milk"),
        "c.md": (
            f"title: Vet\ntags:\n- a\n{rest}\ncreated: 2024-03-25\naliases: []",
            "Tea",
            f"Tea\n\n{rest}",
        ),
        "d.md": ("metadata:\n  type: a\n  room: 7", "Tea", "Tea\n\nmetadata:\n  type: a\n  room: 7"),
        "f.md": (" title: A\n phone: 1", "Tea", "Tea\n\n title: A\n phone: 1"),
        "e.md": ("title: A\ntitle: B", "Tea", "Tea\n\ntitle: A\ntitle: B"),
    }
    (vault := tmp_path / "vault").mkdir()
    for name, (front, body, _) in pages.items():
        (vault / name).write_text(f"---\n{front}\n---\n{body}")
    assert counts(await run(vault)) == (6, 0, 0)
    assert {each["content"] for each in await memories(laptop)} == {each[2] for each in pages.values()}


async def test_what_was_put_into_an_unpacked_export_is_named(stranger, run, archive, tmp_path):
    zipfile.ZipFile(archive).extractall(folder := tmp_path / "unpacked")
    added = [f"files/{min(folder.glob('files/*')).name}/a.md", "files/b.pdf", "memories/c.md", "note.md"]
    for name in (*added, ".DS_Store"):
        (folder / name).write_text("A note")
    report = await run(folder, account="ben")
    assert counts(report) == (8, 0, 4)
    assert {problem.partition(": The export does not list")[0] for problem in report["problems"]} == {*added}


async def test_a_file_that_fails_leaves_no_blob(server, laptop, stranger, run, tmp_path):
    old = await laptop.upload("a", BINARY)
    await laptop.upload("a", b"\xff", file_id=old["file_id"], expected_current_version_id=old["version_id"])
    zipfile.ZipFile(io.BytesIO(await exported(server))).extractall(folder := tmp_path / "unpacked")
    (folder / "files" / old["file_id"] / "a").write_bytes(b"\xfe")
    before = set(server.service.blobs.names())
    assert counts(await run(folder, account="ben", check=False)) == (0, 0, 1)
    assert set(server.service.blobs.names()) == before
