"""Downloading, and the sharing that it checks."""

import os
import random
from urllib.parse import unquote

import httpx2
import pytest

from ryvna.core.contacts import relations
from ryvna.core.files import trash
from ryvna.core.messages.deleting import delete_message

DATA = random.Random(2).randbytes(1_300_000)


async def attach(sender, *files, to="cara"):
    return await sender.call(
        "message_send", to=to, body="here", attachment_version_ids=[file["version_id"] for file in files]
    )


async def test_two_people_pass_a_binary_file(laptop, friend):
    file = await laptop.upload("photo.jpg", DATA)
    await attach(laptop, file, file)
    (conversation,) = (await friend.call("inbox_get"))["conversations"]
    (attachment,) = conversation["messages"][0]["attachments"]
    assert attachment == {
        "file_id": file["file_id"],
        "version_id": file["version_id"],
        "name": "photo.jpg",
        "size": len(DATA),
    }
    response = await friend.get(await friend.download_url(attachment))
    assert (response.content, response.headers["content-type"]) == (DATA, "image/jpeg")
    assert (await friend.usage())["file_bytes"] == 0


async def test_a_url_needs_its_accounts_key_and_lasts_five_minutes(server, laptop, phone, friend):
    file = await laptop.call("file_save_text", name="a", text="text")
    await attach(laptop, file)
    url = await laptop.download_url(file)
    assert (await phone.get(url)).text == "text"
    assert (await server.http.get(url)).status_code == 401
    assert (await friend.get(url)).status_code == 404
    assert (await (await server.connect("No files", scopes=["memory:read"])).get(url)).status_code == 403
    assert (await laptop.get(url[:-1] + "x")).status_code == 404
    server.jump(minutes=5)
    assert (await laptop.get(url)).status_code == 404


async def test_ranges(server, laptop):
    url = await laptop.download_url(await laptop.upload("a", DATA))
    size = len(DATA)
    for asked, start, stop in (
        ("0-0", 0, 1),
        ("65530-1100000", 65530, 1100001),
        ("7-", 7, size),
        ("-5", size - 5, size),
        ("-9999999", 0, size),
        ("5-9999999", 5, size),
    ):
        response = await laptop.get(url, range=f"bytes={asked}")
        assert (response.status_code, response.content) == (206, DATA[start:stop])
        assert response.headers["content-range"] == f"bytes {start}-{stop - 1}/{size}"
    beyond = await laptop.get(url, range=f"bytes={size}-")
    assert (beyond.status_code, beyond.headers["content-range"]) == (416, f"bytes */{size}")
    for ignored in (
        {"range": "bytes=0-1,5-6"},
        {"range": "nonsense"},
        {"range": "bytes=0-1", "if-range": '"old"'},
    ):
        assert (await laptop.get(url, **ignored)).content == DATA
    head = await server.http.head(url, headers=laptop.headers)
    assert (head.content, head.headers["content-length"]) == (b"", str(size))


@pytest.mark.parametrize(
    "content_type", ["text/html", "image/svg+xml", "TEXT/JavaScript", "text/plain;,text/html"]
)
async def test_a_download_can_run_no_script_and_forge_no_header(laptop, content_type):
    name = '../é "🦉";\r\nSet-Cookie: a=b.html'
    file = await laptop.call("file_save_text", name=name, text="<script>", content_type=content_type)
    headers = (await laptop.get(await laptop.download_url(file))).headers
    assert (headers["content-type"], headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert "sandbox" in headers["content-security-policy"] and "set-cookie" not in headers
    kind, plain, full = headers["content-disposition"].split("; ")
    assert (kind, plain) == ("attachment", 'filename="..__ ______Set-Cookie: a=b.html"')
    assert unquote(full) == "filename*=UTF-8''.._é \"🦉\";__Set-Cookie: a=b.html"


async def test_damaged_bytes_are_never_served(server, laptop):
    url = await laptop.download_url(await laptop.upload("a", DATA))
    (blob,) = (server.folder / "blobs").glob("upl_*")
    with blob.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([DATA[-1] ^ 1]), len(DATA) - 1)
    with pytest.raises(httpx2.RemoteProtocolError):
        await laptop.get(url)
    assert (await laptop.get(url, range="bytes=-1")).json()["error"]["code"] == "DATA_DAMAGED"
    assert (await laptop.get(url, range="bytes=0-9")).content == DATA[:10]


async def test_a_share_shows_one_version_and_nothing_later(server, laptop, friend, stranger):
    await server.introduce("ana", "ben")
    await server.introduce("cara", "ben")
    first = await laptop.call("file_save_text", name="draft", text="first")
    ids = {"file_id": first["file_id"]}
    second = await laptop.call(
        "file_save_text",
        name="later name",
        text="second",
        **ids,
        expected_current_version_id=first["version_id"],
    )
    await attach(laptop, first)
    await attach(laptop, first, second, to="ben")

    seen = [await friend.call("file_get", **ids), await friend.call("file_list", shared_with_me=True)]
    assert not any(secret in repr(seen) for secret in (second["version_id"], "later name", "'ben'"))
    assert [(file["name"], file["shared_by"]) for file in seen[1]["files"]] == [("draft", "ana")]
    assert (await friend.call("file_list"))["files"] == []
    assert (await friend.call("file_read_text", **ids))["text"] == "first"
    await friend.refused("NOT_FOUND", "file_read_text", **ids, version_id=second["version_id"])
    await friend.refused("NOT_FOUND", "file_delete", **ids, expected_current_version_id=first["version_id"])
    await friend.refused(
        "NOT_FOUND", "message_send", to="ben", body="a", attachment_version_ids=first["version_id"]
    )

    shares = {
        (share["handle"], share["version_id"]) for share in (await laptop.call("file_get", **ids))["shares"]
    }
    assert shares == {
        ("cara", first["version_id"]),
        ("ben", first["version_id"]),
        ("ben", second["version_id"]),
    }
    assert (await laptop.call("file_unshare", **ids, handle="ben", version_id=second["version_id"]))[
        "revoked"
    ] == 1
    assert (await stranger.call("file_read_text", **ids))["text"] == "first"


async def test_attaching_needs_its_scope_and_takes_ten(server, laptop, friend):
    files = [await laptop.call("file_save_text", name=str(number), text="a") for number in range(11)]
    writer = await server.connect("Writer", scopes=["messages:write", "files:read"])
    await writer.refused(
        "INSUFFICIENT_SCOPE",
        "message_send",
        to="cara",
        body="a",
        attachment_version_ids=[files[0]["version_id"]],
    )
    await laptop.refused(
        "TOO_LARGE",
        "message_send",
        to="cara",
        body="a",
        attachment_version_ids=[file["version_id"] for file in files],
    )
    await attach(laptop, *files[:10])
    assert [len(page["files"]) for page in await friend.pages("file_list", shared_with_me=True, limit=6)] == [
        6,
        4,
    ]


async def unshare(server, owner, file, sent):
    assert (await owner.call("file_unshare", file_id=file["file_id"], handle="cara"))["revoked"] == 1


async def delete_and_restore_file(server, owner, file, sent):
    await owner.call("file_delete", file_id=file["file_id"], expected_current_version_id=file["version_id"])
    await server.as_owner(trash.restore, file["file_id"])


async def delete_the_message(server, owner, file, sent):
    await server.as_owner(delete_message, sent["message_id"])


async def end_and_renew_contact(server, owner, file, sent):
    await server.as_owner(relations.remove, "ana", account="cara")
    await server.introduce("ana", "cara")


@pytest.mark.parametrize("end", [unshare, delete_and_restore_file, delete_the_message, end_and_renew_contact])
async def test_access_ends_at_once_and_for_good(server, laptop, friend, end):
    file = await laptop.upload("a", b"\xff")
    sent = await attach(laptop, file)
    url = await friend.download_url(file)
    await end(server, laptop, file, sent)
    assert (await friend.get(url)).status_code == 404
    await friend.refused("NOT_FOUND", "file_get", file_id=file["file_id"])
    assert (await friend.call("file_list", shared_with_me=True))["files"] == []
    assert (await laptop.call("file_get", file_id=file["file_id"]))["shares"] == []


async def test_ending_one_contact_leaves_what_another_shared(server, laptop, friend, stranger):
    await server.introduce("ana", "ben")
    file = await friend.call("file_save_text", name="a", text="text")
    await attach(friend, file, to="ana")
    await server.as_owner(relations.remove, "ben")
    assert (await laptop.get(await laptop.download_url(file))).text == "text"


async def test_a_deleted_message_no_longer_names_its_attachments(server, laptop, friend):
    sent = await attach(laptop, await laptop.call("file_save_text", name="diagnosis.txt", text="text"))
    await server.as_owner(delete_message, sent["message_id"])
    (marker,) = (await friend.call("conversation_get", conversation_id=sent["conversation_id"]))["messages"]
    assert (marker["body"], marker["attachments"]) == (None, [])


async def test_deleting_one_message_leaves_anothers_grant(server, laptop, friend):
    file = await laptop.call("file_save_text", name="a", text="text")
    first, _ = await attach(laptop, file), await attach(laptop, file)
    assert len((await friend.call("file_get", file_id=file["file_id"]))["versions"]) == 1
    await server.as_owner(delete_message, first["message_id"])
    assert (await friend.get(await friend.download_url(file))).text == "text"


@pytest.mark.parametrize("unshared", [False, True])
async def test_a_download_under_way_outlasts_its_url_but_not_its_share(server, laptop, friend, unshared):
    large = DATA * 40  # More than the sockets between them can hold.
    file = await laptop.upload("a", large)
    await attach(laptop, file)
    async with server.http.stream("GET", await friend.download_url(file), headers=friend.headers) as response:
        server.jump(hours=1)
        if unshared:
            await unshare(server, laptop, file, None)
            with pytest.raises(httpx2.RemoteProtocolError):
                await response.aread()
        else:
            assert await response.aread() == large
