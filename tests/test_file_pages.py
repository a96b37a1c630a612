"""The dashboard's Files, as a signed-in browser without scripts sees it."""

import html
import re

import pytest

from ryvna.core.files import trash
from ryvna.core.quotas import usage_of
from ryvna.server.dashboard.files.details import PREVIEW_IMAGE_BYTES, PREVIEW_TEXT_BYTES

MARKUP = "<img src=x onerror=alert(1)>"
AS_SCRIPT = {"accept": "*/*"}


@pytest.fixture
async def ana(server, laptop):
    return await server.browser(follow_redirects=True)


def form(page, ending):
    """The action and hidden fields of a page's form, as it is sent after a yes."""
    action, inside = re.search(f'action="([^"]*{ending})"(.*?)</form>', page.text, re.S).groups()
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', inside)
    return action, {name: html.unescape(value) for name, value in hidden if name != "confirm"}


async def submit(browser, page, ending, **typed):
    action, hidden = form(page, ending)
    return await browser.post(action, data=hidden | typed)


def names(page):
    return re.findall(r"<bdi>([^<]+)</bdi></(?:a|strong)>", page.text)


def older(page):
    return page.url.join(html.unescape(re.search(r'rel="next" href="([^"]*)"', page.text)[1]))


def link(file):
    return f"/files/{file['file_id']}"


async def save(assistant, name, text="words", after=None):
    target = after and {"file_id": after["file_id"], "expected_current_version_id": after["version_id"]}
    return await assistant.call("file_save_text", name=name, text=text, **target or {})


async def delete(assistant, file):
    await assistant.call(
        "file_delete", file_id=file["file_id"], expected_current_version_id=file["version_id"]
    )


async def begin(browser, **fields):
    return (await browser.post("/files/uploads", data=fields, headers=AS_SCRIPT)).json()


async def test_the_list_is_paged_and_keeps_its_search(ana, laptop):
    await save(laptop, "other.txt")
    for number in range(51):
        await save(laptop, f"Q&A {number}")
    first = await ana.get("/files", params={"q": " q&a "})
    assert names(first) == [f"Q&amp;A {number}" for number in range(50, 0, -1)]
    assert names(await ana.get(older(first))) == ["Q&amp;A 0"]


async def test_a_download_link_works_however_long_the_page_was_open(server, ana, laptop):
    first = await save(laptop, "notes.txt", "first")
    download = re.search(r'href="([^"]*/download[^"]*)"', (await ana.get(link(first))).text)[1]
    await save(laptop, "notes.txt", "second", after=first)
    server.jump(days=2)
    assert (await ana.get(download)).text == "first"
    assert (await ana.get(f"{link(first)}/download")).text == "second"


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", "notes.md", "plain.txt"])
async def test_a_preview_holds_no_markup_or_image_of_the_file(ana, laptop, name):
    file = await save(laptop, name, f"{MARKUP}\n\n![x](https://example.org/x.png)")
    content = (await ana.get(link(file))).text.partition("<main")[2]
    assert html.escape(MARKUP) in content
    assert "<img" not in content


async def test_markdown_saved_on_windows_is_rendered(ana, laptop):
    file = await laptop.upload("NOTES.MD", "\ufeff# Plan\r\n\r\n*soon*\r\n".encode())
    assert "<h1>Plan</h1>\n<p><em>soon</em></p>" in (await ana.get(link(file))).text


@pytest.mark.parametrize(
    "text",
    [
        "|a" * 3000 + "\n" + "|-" * 3000 + "\n" + "a\n" * 9000,
        f"[a]: https://example.org/{'a' * 16_000}\n\n" + "[a] " * 4000,
    ],
    ids=["a table that is filled out", "a long reference"],
)
async def test_a_markdown_preview_is_not_much_larger_than_its_text(ana, laptop, text):
    assert len((await ana.get(link(await save(laptop, "notes.md", text)))).text) < 2 * len(text)


async def test_a_markdown_preview_has_tables_and_names_its_links(ana, laptop):
    file = await save(laptop, "notes.md", "|a|b|\n|-|-|\n|1|![](https://example.org/x.png)|")
    page = (await ana.get(link(file))).text
    assert "<td>1</td>" in page and '<a href="https://example.org/x.png">image</a>' in page


async def test_previews_are_bounded(ana, laptop):
    page = await ana.get(link(await laptop.upload("long.txt", "€".encode() * PREVIEW_TEXT_BYTES)))
    assert page.text.count("€") == PREVIEW_TEXT_BYTES // 3
    assert "only the start" in page.text
    huge = await laptop.upload("huge.png", bytes(PREVIEW_IMAGE_BYTES + 1))
    assert "No preview" in (await ana.get(link(huge))).text


async def test_a_contact_sees_only_the_shared_version_until_it_is_unshared(server, ana, laptop, friend):
    file = await save(laptop, "plan.txt", "for cara")
    page = await ana.get(link(file))
    await save(laptop, "secret name.txt", "private", after=file)
    for _ in range(2):
        shared = await submit(ana, page, "/share", to="cara", note="One\r\nTwo")
    (conversation,) = (await friend.call("inbox_get"))["conversations"]
    assert [message["body"] for message in conversation["messages"]] == ["One\nTwo"]

    cara = await server.browser("cara", follow_redirects=True)
    assert names(await cara.get("/files/shared")) == ["plan.txt"]
    seen = (await cara.get(link(file))).text
    assert "for cara" in seen
    assert not re.search("secret name|private|Laptop|/delete|/unshare", seen)
    assert (await cara.get(f"{link(file)}/download")).text == "for cara"

    await submit(ana, shared, "/unshare")
    assert (await cara.get(link(file))).status_code == 404
    assert (await cara.get(f"{link(file)}/download")).status_code == 404


async def test_a_refused_share_keeps_its_message(ana, laptop, friend, stranger):
    page = await ana.get(link(await save(laptop, "plan.txt")))
    refused = await submit(ana, page, "/share", to="ben", note="Keep these words")
    assert "not your contact" in refused.text
    assert "Keep these words</textarea>" in refused.text


async def test_deleting_stops_at_an_unseen_version_and_can_be_sent_twice(ana, laptop):
    file = await save(laptop, "plan.txt")
    page = await ana.get(link(file))
    await save(laptop, "plan.txt", "newer words", after=file)
    refused = await submit(ana, page, "/delete")
    assert (refused.status_code, "newer words" in refused.text) == (409, True)
    for _ in range(2):
        assert (await submit(ana, refused, "/delete")).status_code == 200
    assert names(await ana.get("/files/trash")) == ["plan.txt"]


async def test_restoring_onto_a_taken_name_asks_for_another(ana, laptop):
    await delete(laptop, await save(laptop, "plan.txt"))
    await save(laptop, "plan.txt")
    asked = await submit(ana, await ana.get("/files/trash"), "/restore")
    assert (asked.status_code, 'value="plan.txt"' in asked.text) == (409, True)
    too_long = await submit(ana, asked, "/restore", name="n" * 256)
    assert (too_long.status_code, "n" * 256 in too_long.text) == (400, True)
    for _ in range(2):
        assert (await submit(ana, asked, "/restore", name="old plan.txt")).status_code == 200
    assert names(await ana.get("/files")) == ["plan.txt", "old plan.txt"]


async def test_emptying_the_paged_trash_spares_what_was_deleted_after_the_page(ana, laptop, monkeypatch):
    monkeypatch.setattr(trash, "VERSIONS_PER_STEP", 7)
    for number in range(51):
        await delete(laptop, await save(laptop, f"{number}.txt"))
    page = await ana.get("/files/trash")
    assert names(await ana.get(older(page))) == ["0.txt"]
    await delete(laptop, await save(laptop, "later.txt"))
    assert (await submit(ana, page, "/empty", until="2999-01-01T00:00:00")).status_code == 400
    assert names(await submit(ana, page, "/empty")) == ["later.txt"]


async def test_a_taken_name_reserves_nothing_and_offers_a_version(ana, laptop):
    file = await save(laptop, "plan.txt")
    taken = (await begin(ana, name="plan.txt", size=3))["data"]["taken"]
    assert (await laptop.usage())["reserved_bytes"] == 0
    begun = (await begin(ana, name="plan.txt", size=3, **taken))["data"]
    await ana.put(begun["path"], content=b"new", headers=begun["headers"])
    for step in ("complete", "cancel"):
        assert (await ana.post(f"/files/uploads/{begun['id']}/{step}")).status_code == 200
    assert (await ana.get(f"{link(file)}/download")).text == "new"


@pytest.mark.parametrize("bytes_arrived", [False, True])
async def test_a_cancelled_upload_gives_its_room_back(server, ana, laptop, bytes_arrived):
    account_id = await server.as_owner(lambda owner: owner.account.id)

    def held():
        with server.service.store.read() as tx:
            usage = usage_of(tx, account_id)
        return usage.reserved_bytes, usage.pending_uploads

    begun = (await begin(ana, name="plan.txt", size=3))["data"]
    if bytes_arrived:
        await ana.put(begun["path"], content=b"new", headers=begun["headers"])
    assert held() == (3, 1)
    for _ in range(2):
        await ana.post(f"/files/uploads/{begun['id']}/cancel")
    await server.until(lambda: held() == (0, 0))
    assert (await ana.put(begun["path"], content=b"new", headers=begun["headers"])).status_code == 404


async def test_what_is_someone_elses_is_as_if_missing(server, ana, laptop, stranger):
    file, gone = await save(laptop, "plan.txt"), await save(laptop, "gone.txt")
    await delete(laptop, gone)
    begun = (await begin(ana, name="new.txt", size=3))["data"]
    ben = await server.browser("ben")
    fields = {"version": file["version_id"], "handle": "ana", "to": "ana"}
    before = server.contents()
    for method, path, theirs in [
        ("GET", "/files/{}", file["file_id"]),
        ("GET", "/files/{}/download", file["file_id"]),
        *(("POST", f"/files/{{}}/{act}", file["file_id"]) for act in ("share", "unshare", "delete")),
        ("POST", "/files/{}/restore", gone["file_id"]),
        ("POST", "/files/uploads/{}/complete", begun["id"]),
    ]:
        answers = [await ben.request(method, path.format(id), data=fields) for id in (theirs, "x" * 600)]
        assert [each.status_code for each in answers] == [404, 404], path
        assert answers[0].text == answers[1].text
    await ben.post(f"/files/uploads/{begun['id']}/cancel")
    assert server.contents() == before


async def test_the_link_that_an_assistant_hands_out_leads_through_signing_in(server, laptop):
    file = await save(laptop, "plan.txt")
    url = (await laptop.call("file_get", file_id=file["file_id"]))["download"]["dashboard_url"]
    assert (await server.visitor().get(url)).headers[
        "location"
    ] == f"/login?next=%2Ffiles%2F{file['file_id']}"
