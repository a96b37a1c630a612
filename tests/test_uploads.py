import hashlib
import random
import threading

import pytest
import trio

from ryvna.core import expiry
from ryvna.core.errors import RyvnaError
from ryvna.core.files import removal, trash, uploads
from ryvna.core.identity import connections, credentials
from ryvna.core.identity.accounts import set_limits
from ryvna_blobs import BlobWriter

from .support.assistant import Assistant

DATA = random.Random(1).randbytes(1_300_000)
SHA256 = hashlib.sha256(DATA).hexdigest()
BEGIN = {"name": "photo.jpg", "size": len(DATA), "sha256": SHA256.upper(), "idempotency_key": "photo"}


def blob_files(server):
    return [path for path in (server.folder / "blobs").rglob("*") if path.is_file()]


def code_of(response):
    return response.json()["error"]["code"]


async def in_pieces(data):
    for at in range(0, len(data), 50_000):
        yield data[at : at + 50_000]


async def half_a_put(server, begun):
    stream = await trio.open_tcp_stream("127.0.0.1", server.port)
    headers = "".join(f"{name}: {value}\r\n" for name, value in begun["upload_headers"].items())
    head = f"PUT {begun['upload_url'].removeprefix(server.url)} HTTP/1.1\r\nHost: localhost\r\n{headers}"
    await stream.send_all(f"{head}Content-Length: {len(DATA)}\r\n\r\n".encode() + DATA[:700_000])
    await server.until(lambda: blob_files(server))
    return stream


async def test_there_is_no_file_until_the_upload_is_complete(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    upload = {"upload_id": begun["upload_id"]}
    assert (await laptop.usage())["reserved_bytes"] == len(DATA)
    await laptop.refused("UPLOAD_INCOMPLETE", "file_upload_complete", **upload)
    assert (await laptop.put(begun, DATA)).json()["data"]["sha256"] == SHA256
    assert (await laptop.call("file_list"))["files"] == []
    assert code_of(await laptop.put(begun, DATA)) == "INVALID_CREDENTIAL"

    await server.restart()
    saved = await laptop.call("file_upload_complete", **upload)
    again = await laptop.call("file_upload_complete", **upload)
    assert (saved["sha256"], saved["replayed"]) == (SHA256, False)
    assert (again["version_id"], again["replayed"]) == (saved["version_id"], True)
    usage = await laptop.usage()
    assert (usage["file_bytes"], usage["reserved_bytes"], usage["pending_uploads"]) == (len(DATA), 0, 0)
    assert (await laptop.call("file_upload_begin", **BEGIN))["status"] == "completed"
    assert (await laptop.get(await laptop.download_url(saved))).content == DATA


@pytest.mark.parametrize("send", [bytes, in_pieces])
async def test_a_short_long_or_altered_put_keeps_nothing_and_can_be_repeated(server, laptop, send):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    before = server.contents()
    for wrong in (DATA[:-1], b"", DATA + b"!", DATA * 3, b"!" + DATA[1:]):
        assert code_of(await laptop.put(begun, send(wrong))) == "UPLOAD_MISMATCH"
    assert (blob_files(server), server.contents()) == ([], before)
    assert (await laptop.put(begun, send(DATA))).status_code == 200


async def test_a_put_that_is_cut_off_keeps_nothing(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    await (await half_a_put(server, begun)).aclose()
    await server.until(lambda: not blob_files(server))
    assert (await laptop.put(begun, DATA)).status_code == 200


async def test_a_retry_takes_over_from_a_put_that_hangs(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    async with await half_a_put(server, begun) as hanging:
        assert (await laptop.put(begun, DATA)).status_code == 200
        assert (await hanging.receive_some()).startswith(b"HTTP/1.1 400")
    assert (await laptop.call("file_upload_complete", upload_id=begun["upload_id"]))["sha256"] == SHA256


async def test_a_retry_that_comes_while_a_put_is_being_synced_leaves_its_bytes(server, laptop, monkeypatch):
    syncing, retried = threading.Event(), threading.Event()
    commit, admit = BlobWriter.commit, uploads.admit_ticket

    def commit_slowly(blob):
        syncing.set()
        retried.wait(30)
        commit(blob)

    def note_retry(*args):
        if syncing.is_set():
            retried.set()
        return admit(*args)

    monkeypatch.setattr(BlobWriter, "commit", commit_slowly)
    monkeypatch.setattr(uploads, "admit_ticket", note_retry)
    begun = await laptop.call("file_upload_begin", name="a", size=1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(laptop.put, begun, b"1")
        await server.until(syncing.is_set)
        assert code_of(await laptop.put(begun, b"2")) == "INVALID_CREDENTIAL"
    saved = await laptop.call("file_upload_complete", upload_id=begun["upload_id"])
    assert (await laptop.get(await laptop.download_url(saved))).content == b"1"


async def test_a_late_ticket_is_renewed_by_replaying_the_begin(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    assert next(iter(begun["upload_headers"].values())) not in repr(server.contents())
    server.jump(minutes=15)
    assert code_of(await laptop.put(begun, DATA)) == "INVALID_CREDENTIAL"
    again = await laptop.call("file_upload_begin", **BEGIN)
    assert (again["upload_id"], again["status"], again["replayed"]) == (begun["upload_id"], "pending", True)
    assert (await laptop.usage())["reserved_bytes"] == len(DATA)
    async with await half_a_put(server, again) as slow:
        server.jump(hours=2)
        await slow.send_all(DATA[700_000:])
        assert (await slow.receive_some()).startswith(b"HTTP/1.1 200")
    assert (await laptop.call("file_upload_begin", **BEGIN))["status"] == "uploaded"


async def test_a_ticket_fits_one_upload_and_dies_with_its_credentials(server, laptop):
    one, other = [
        await laptop.call("file_upload_begin", name=name, size=1, idempotency_key=name) for name in "ab"
    ]
    assert (
        code_of(await laptop.put(one | {"upload_headers": other["upload_headers"]}, b"!"))
        == "INVALID_CREDENTIAL"
    )
    assert code_of(await laptop.put(one | {"upload_headers": laptop.headers}, b"!")) == "AUTH_REQUIRED"

    key = await server.as_owner(
        lambda owner: credentials.issue_key(owner.tx, connections.reconnect(owner, laptop.id, None, None))
    )
    renewed = await Assistant(server, laptop.id, key).call(
        "file_upload_begin", name="a", size=1, idempotency_key="a"
    )
    for dead in (one, other):
        assert code_of(await laptop.put(dead, b"!")) == "INVALID_CREDENTIAL"
    assert (await laptop.put(renewed, b"!")).status_code == 200


async def test_revoking_stops_a_put_under_way(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    async with await half_a_put(server, begun) as stream:
        await server.as_owner(connections.revoke, laptop.id)
        await stream.send_all(DATA[700_000:])
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 401")
    assert blob_files(server) == []
    assert code_of(await laptop.put(begun, DATA)) == "CONNECTION_REVOKED"


async def test_an_abandoned_upload_is_swept_and_its_room_freed(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    await laptop.put(begun, DATA)
    server.jump(hours=24)
    await laptop.refused("NOT_FOUND", "file_upload_complete", upload_id=begun["upload_id"])
    await server.until(lambda: not blob_files(server) and not server.contents()[removal.DOOMED.name])
    usage = await laptop.usage()
    assert (usage["reserved_bytes"], usage["pending_uploads"]) == (0, 0)
    late = await laptop.call("file_upload_begin", **BEGIN)
    assert (late["status"], late["upload_url"]) == ("expired", None)


async def test_an_upload_that_was_taken_up_again_outlives_its_first_day(server, laptop):
    begun = await laptop.call("file_upload_begin", **BEGIN)
    server.jump(hours=23)
    await laptop.put(await laptop.call("file_upload_begin", **BEGIN), DATA)
    server.jump(hours=2)
    await server.service.write(lambda tx, now: expiry.sweep(tx, now, 100))
    assert (await laptop.call("file_upload_complete", upload_id=begun["upload_id"]))["sha256"] == SHA256


async def race(assistant, operation, *argument_sets):
    codes = []

    async def attempt(arguments):
        codes.append((await assistant.attempt(operation, **arguments)).get("error", {}).get("code", "ok"))

    async with trio.open_nursery() as nursery:
        for arguments in argument_sets:
            nursery.start_soon(attempt, arguments)
    return sorted(codes)


async def test_a_race_for_the_last_of_the_quota_has_one_winner(server, laptop):
    await server.as_owner(set_limits, {"storage_bytes": 150})
    codes = await race(laptop, "file_upload_begin", {"name": "a", "size": 100}, {"name": "b", "size": 100})
    assert (codes, (await laptop.usage())["reserved_bytes"]) == (["QUOTA_EXCEEDED", "ok"], 100)


async def test_a_race_for_one_name_has_one_winner(laptop):
    both = [await laptop.call("file_upload_begin", name="a", size=1) for _ in range(2)]
    for begun in both:
        await laptop.put(begun, b"!")
    codes = await race(laptop, "file_upload_complete", *({"upload_id": each["upload_id"]} for each in both))
    usage = await laptop.usage()
    assert (codes, usage["file_bytes"], usage["reserved_bytes"]) == (["NAME_EXISTS", "ok"], 1, 1)
    await laptop.refused("NAME_EXISTS", "file_upload_begin", name="a", size=1)


async def test_completing_checks_the_version_again(laptop):
    first = await laptop.call("file_save_text", name="a", text="first")
    over = {"name": "a", "file_id": first["file_id"], "expected_current_version_id": first["version_id"]}
    begun = await laptop.call("file_upload_begin", **over, size=1)
    await laptop.put(begun, b"!")
    await laptop.call("file_save_text", **over, text="second")
    await laptop.refused("VERSION_CONFLICT", "file_upload_complete", upload_id=begun["upload_id"])


async def test_limits_are_reported_and_refuse_at_the_begin(server, laptop):
    await laptop.refused("TOO_LARGE", "file_upload_begin", name="a", size=100 * 2**20 + 1)
    await server.as_owner(set_limits, {"pending_uploads": 1})
    await laptop.call("file_upload_begin", name="a", size=0)
    await laptop.refused("QUOTA_EXCEEDED", "file_upload_begin", name="b", size=0)
    limits = (await laptop.call("account_get"))["limits"]
    assert (limits["pending_uploads"], limits["message_characters"], limits["calls_per_minute"]) == (
        1,
        16_000,
        6000,
    )


@pytest.mark.parametrize(
    ("name", "data", "given", "content_type", "readable"),
    [
        ("log.txt", "é🦉".encode() * 100_000, None, "text/plain", True),
        ("main.ts", b"let a = 1", None, "text/plain", True),
        ("empty", b"", None, "text/plain", True),
        ("old.txt", "é".encode("latin-1"), None, "text/plain", False),
        ("zeros", bytes(10), None, "application/octet-stream", False),
        ("a.txt", b"plain", "image/png", "image/png", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_only_uploads_that_are_text_read_as_text(laptop, name, data, given, content_type, readable):
    file = {"file_id": (await laptop.upload(name, data, content_type=given))["file_id"]}
    assert (await laptop.call("file_get", **file))["content_type"] == content_type
    if readable:
        assert "".join(page["text"] for page in await laptop.pages("file_read_text", **file)).encode() == data
    else:
        await laptop.refused("UNSUPPORTED_FILE_OPERATION", "file_read_text", **file)


async def delete(assistant, file):
    await assistant.call(
        "file_delete", file_id=file["file_id"], expected_current_version_id=file["version_id"]
    )


async def test_restoring_onto_a_taken_name_asks_for_another(server, laptop):
    old = await laptop.upload("a", DATA)
    await delete(laptop, old)
    await laptop.call("file_save_text", name="a", text="new")
    with pytest.raises(RyvnaError, match="Choose another"):
        await server.as_owner(trash.restore, old["file_id"])
    await server.as_owner(trash.restore, old["file_id"], "b")
    assert [file["name"] for file in (await laptop.call("file_list"))["files"]] == ["a", "b"]
    assert (await laptop.get(await laptop.download_url(old))).content == DATA


async def test_cleanup_empties_only_the_trash_while_the_server_runs(server, laptop, installation):
    kept = await laptop.upload("kept", b"\xff")
    await delete(laptop, await laptop.upload("binary", DATA))
    text = await laptop.call("file_save_text", name="text", text="a")
    for _ in range(trash.VERSIONS_PER_STEP):
        over = {"file_id": text["file_id"], "expected_current_version_id": text["version_id"]}
        text = await laptop.call("file_save_text", name="text", text="a", **over)
    await delete(laptop, text)
    memory = await laptop.call("memory_save", content="gone")
    await laptop.call("memory_delete", memory_id=memory["memory_id"], expected_version=1)

    assert (await trio.to_thread.run_sync(installation.json, "cleanup", "ana"))["storage_bytes"] == 1
    usage = await laptop.usage()
    assert (usage["file_versions"], usage["memories"], len(blob_files(server))) == (1, 0, 1)
    assert (await laptop.get(await laptop.download_url(kept))).content == b"\xff"
