import hashlib
import json

import pytest


async def save(assistant, name="notes.md", text="first", over=None, **more):
    if over:
        more |= {"file_id": over["file_id"], "expected_current_version_id": over["version_id"]}
    return await assistant.call("file_save_text", name=name, text=text, **more)


async def read(assistant, file, **more):
    return "".join(
        page["text"] for page in await assistant.pages("file_read_text", file_id=file["file_id"], **more)
    )


async def names(assistant, **arguments):
    return [
        file["name"] for page in await assistant.pages("file_list", **arguments) for file in page["files"]
    ]


async def test_a_file_saved_by_one_assistant_is_read_by_another(laptop, phone):
    saved = await save(laptop, text="\ufeffGrüße\r\n")
    assert (saved["size"], saved["sha256"]) == (12, hashlib.sha256("\ufeffGrüße\r\n".encode()).hexdigest())
    assert await read(phone, saved) == "\ufeffGrüße\r\n"
    (listed,) = (await phone.call("file_list"))["files"]
    assert (listed["current_version_id"], listed["content_type"]) == (saved["version_id"], "text/markdown")


async def test_a_taken_name_is_refused_and_the_old_content_stands(laptop):
    first = await save(laptop)
    error = await laptop.refused("NAME_EXISTS", "file_save_text", name="notes.md", text="second")
    assert error["details"] == {"file_id": first["file_id"]}
    assert await read(laptop, first) == "first"


async def test_versions_are_kept_and_a_stale_edit_is_refused(laptop):
    first = await save(laptop)
    second = await save(laptop, "renamed.md", "second", over=first)
    stale = {"file_id": first["file_id"], "expected_current_version_id": first["version_id"]}
    for operation, more in (("file_save_text", {"name": "a", "text": "b"}), ("file_delete", {})):
        error = await laptop.refused("VERSION_CONFLICT", operation, **stale, **more)
        assert error["details"] == {"current_version_id": second["version_id"]}
    await laptop.refused("INVALID_ARGUMENT", "file_save_text", name="a", text="b", file_id=first["file_id"])

    pages = await laptop.pages("file_get", file_id=first["file_id"], limit=1)
    assert [page["versions"][0]["version_id"] for page in pages] == [
        second["version_id"],
        first["version_id"],
    ]
    assert await read(laptop, first) == "second"
    assert await read(laptop, first, version_id=first["version_id"]) == "first"
    assert await names(laptop) == ["renamed.md"]
    await save(laptop, "notes.md")


@pytest.mark.parametrize("text", ["", "a" + "🦉" * 16_000, "é€" * 13_000, "\x01" * 65_536], ids=len)
async def test_pages_are_bounded_and_split_no_character(laptop, text):
    pages = await laptop.pages("file_read_text", file_id=(await save(laptop, text=text))["file_id"])
    assert "".join(page["text"] for page in pages) == text
    assert max(len(json.dumps(page["text"], ensure_ascii=False).encode()) for page in pages) <= 12_000


async def test_a_save_between_two_pages_does_not_mix_versions(laptop):
    first = await save(laptop, text="a" * 20_000)
    page = await laptop.call("file_read_text", file_id=first["file_id"])
    second = await save(laptop, text="b" * 20_000, over=first)
    assert len(page["next_cursor"]) < 100
    more = {"file_id": first["file_id"], "cursor": page["next_cursor"]}
    assert page["text"] + (await laptop.call("file_read_text", **more))["text"] == "a" * 20_000
    await laptop.refused("INVALID_CURSOR", "file_read_text", **more, version_id=second["version_id"])


async def test_inline_text_is_limited_in_bytes(laptop):
    await laptop.refused("TOO_LARGE", "file_save_text", name="a", text="é" * 32_769)


async def test_a_name_is_only_text(server, laptop):
    odd = ["../../etc/passwd", "a/b\\c", ".", 'say "hi"\r\n', "🦉" * 255, "a\0b", "a\0c", "A", "a"]
    for name in odd:
        await save(laptop, name)
    assert await names(laptop, limit=2) == odd[::-1]
    await laptop.refused("TOO_LARGE", "file_save_text", name="x" * 600, text="a")


async def test_a_content_type_cannot_carry_a_header(laptop):
    for bad in ("text/plain\r\nSet-Cookie: a=b", "text/plain\n", "plain", "text/é"):
        await laptop.refused("INVALID_ARGUMENT", "file_save_text", name="a", text="b", content_type=bad)
    await save(laptop, content_type="text/csv; charset=utf-8")


async def test_names_are_searched_ignoring_case(laptop):
    for name in ("Tax 2026.txt", "recipes.md", "syntax.md"):
        await save(laptop, name)
    assert await names(laptop, query="TAX", limit=1) == ["syntax.md", "Tax 2026.txt"]


async def test_a_search_of_names_follows_every_change_and_spans_no_two(laptop, stranger):
    first = await save(laptop, "ab")
    await save(laptop, "cd")
    await save(stranger, "ab theirs")
    assert (await names(laptop, query="bc"), await names(laptop, query="b")) == ([], ["ab"])
    renamed = await save(laptop, "x bb", over=first)
    await save(laptop, "b")
    assert await names(laptop, query="b", limit=1) == ["b", "x bb"]
    await laptop.call(
        "file_delete", file_id=renamed["file_id"], expected_current_version_id=renamed["version_id"]
    )
    assert await names(laptop, query="b") == ["b"]


async def test_a_deleted_file_frees_its_name_but_not_its_quota(laptop):
    saved = await save(laptop, idempotency_key="save")
    assert "current_version_id" not in saved
    assert (await save(laptop, idempotency_key="save"))["current_version_id"] == saved["version_id"]
    await laptop.call(
        "file_delete", file_id=saved["file_id"], expected_current_version_id=saved["version_id"]
    )

    assert await save(laptop, idempotency_key="save") == saved | {
        "replayed": True,
        "current_version_id": None,
    }
    assert await names(laptop) == []
    for operation in ("file_get", "file_read_text"):
        await laptop.refused("NOT_FOUND", operation, file_id=saved["file_id"])
    await save(laptop)
    assert (await laptop.call("account_get"))["usage"]["file_bytes"] == 10


async def test_a_version_is_read_only_through_its_own_file(laptop, stranger):
    theirs, mine = await save(stranger, text="private"), await save(laptop)
    missing = await laptop.refused("NOT_FOUND", "file_read_text", file_id="fil_0")
    for file in (theirs, mine):
        ids = {"file_id": file["file_id"], "version_id": theirs["version_id"]}
        assert await laptop.refused("NOT_FOUND", "file_read_text", **ids) == missing


async def test_a_name_is_not_blank_and_is_the_same_however_its_accents_are_typed(laptop):
    await save(laptop, "caf\u00e9")
    await laptop.refused("NAME_EXISTS", "file_save_text", name="cafe\u0301", text="a")
    await laptop.refused("INVALID_ARGUMENT", "file_save_text", name=" \n", text="a")
