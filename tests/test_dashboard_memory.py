"""The Memory pages, as a signed-in browser asks for them."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ryvna.core.memory import changes
from ryvna.server.dashboard.memory.differences import differences

from .support.server import running_server

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
async def ana(server, laptop):
    return await server.browser()


async def save(assistant, content="The gate code is 2071", **more):
    return (await assistant.call("memory_save", content=content, **more))["memory_id"]


async def stored(assistant, memory_id, *names):
    whole = await assistant.call("memory_get", memory_id=memory_id)
    return tuple(whole[name] for name in names)


def form(response):
    """The page's named fields and buttons, as a browser would send them once the person has said yes."""
    values = re.findall(r'<(?:input|button)[^>]* name="(\w+)"[^>]* value="([^"]*)"', response.text)
    areas = re.findall(r'<textarea name="(\w+)"[^>]*>\n(.*?)</textarea>', response.text, re.S)
    return {
        name: re.sub(r"\r\n?|\n", "\r\n", html.unescape(value))
        for name, value in values + areas
        if name != "confirm"
    }


def listed(response):
    return re.findall(r'class="summary" href="/memory/(\w+)"', response.text)


async def every_page(browser, url):
    pages = [await browser.get(url)]
    while following := re.search(r'rel="next" href="([^"]+)"', pages[-1].text):
        pages.append(await browser.get(pages[-1].url.join(html.unescape(following[1]))))
    return pages


async def test_memories_are_listed_newest_first_and_paged_within_their_filters(ana, laptop):
    wanted = [await save(laptop, f"Plum {number}", tags=["a, b", "c&d"]) for number in range(25)]
    other = await save(laptop, "Pear", tags=["a, b"])
    pages = await every_page(ana, "/memory")
    assert [listed(each) for each in pages] == [[other, *wanted[:5:-1]], wanted[5::-1]]
    for url in ("/memory?tag=a%2C+b&tag=c%26d", "/memory?q=plums&tag=A%2C+B"):
        assert sorted(found for each in await every_page(ana, url) for found in listed(each)) == wanted
    assert "No memory matches" in (await ana.get("/memory?q=quince")).text


async def test_a_stale_cursor_starts_again_and_a_long_search_is_explained(ana):
    assert (await ana.get("/memory?q=plum&cursor=old")).headers["location"] == "/memory?q=plum"
    refused = await ana.get("/memory", params={"q": "x" * 1001})
    assert (refused.status_code, form(refused)["q"]) == (413, "x" * 1001)


async def test_a_form_sent_twice_adds_one_memory_with_plain_line_ends(ana, laptop):
    fields = form(await ana.get("/memory/new")) | {"content": "One\r\nTwo", "tags": "a, b\r\n\r\n c d \r\n"}
    (url,) = {(await ana.post("/memory/new", data=fields)).headers["location"] for _ in range(2)}
    assert await stored(laptop, url.split("/")[-1], "content", "title", "tags") == (
        "One\nTwo",
        None,
        ["a, b", "c d"],
    )
    assert (await laptop.usage())["memories"] == 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"content": ""}, "is blank"),
        ({"content": " \r\n"}, "is blank"),
        ({"content": "x" * 32_001}, "32,000 characters"),
        ({"tags": "x" * 65}, "32 tags of 64"),
    ],
)
async def test_a_refused_form_keeps_its_fields_and_says_why(ana, laptop, mistake, words):
    memory_id = await save(laptop)
    for url in ("/memory/new", f"/memory/{memory_id}/edit"):
        typed = {"title": MARKUP, "content": "\r\nKept", "tags": "a, b"} | mistake
        refused = await ana.post(url, data=form(await ana.get(url)) | typed)
        assert refused.is_client_error
        assert words in refused.text
        assert form(refused).items() >= typed.items()
    assert await stored(laptop, memory_id, "version") == (1,)


async def test_an_edit_changes_only_the_fields_that_were_touched(ana, laptop):
    content, tags = "\n One\r\nTwo\rThree\0 \n", ["a, b", "c  d", "e\nf"]
    memory_id = await save(laptop, content, title="Two\nlines", tags=tags)
    url = f"/memory/{memory_id}/edit"
    await ana.post(url, data=form(await ana.get(url)))
    assert await stored(laptop, memory_id, "version") == (1,)

    fields = form(await ana.get(url))
    for _ in range(2):
        sent = await ana.post(url, data=fields | {"tags": fields["tags"] + "\r\nnew\r\nNEW\r\n"})
        assert sent.status_code == 303
    assert await stored(laptop, memory_id, "version", "title") == (2, "Two\nlines")

    await ana.post(url, data=form(await ana.get(url)) | {"title": ""})
    assert await stored(laptop, memory_id, "title", "content", "tags") == (None, content, [*tags, "new"])


async def test_a_stale_edit_shows_both_versions_and_keeps_what_each_side_changed(ana, laptop):
    memory_id = await save(laptop)
    url = f"/memory/{memory_id}/edit"
    fields = form(await ana.get(url)) | {"content": "The gate code is 1111"}
    await laptop.call(
        "memory_update", memory_id=memory_id, expected_version=1, content="The gate code is 2222", tags=["x"]
    )
    stale = await ana.post(url, data=fields)
    assert stale.status_code == 409
    assert "The gate code is 2222" in stale.text
    assert "<del>2222</del><ins>1111</ins>" in stale.text
    await ana.post(url, data=form(stale))
    assert await stored(laptop, memory_id, "version", "content", "tags") == (3, fields["content"], ["x"])


async def test_an_edit_of_a_deleted_memory_can_be_saved_as_a_new_one(ana, laptop):
    memory_id = await save(laptop, title="Gate")
    fields = form(await ana.get(f"/memory/{memory_id}/edit")) | {"content": "Mine"}
    await laptop.call("memory_delete", memory_id=memory_id, expected_version=1)
    refused = await ana.post(f"/memory/{memory_id}/edit", data=fields)
    saved = await ana.post("/memory/new", data=form(refused))
    assert await stored(laptop, saved.headers["location"].split("/")[-1], "title", "content") == (
        "Gate",
        "Mine",
    )


async def test_history_is_paged_and_a_version_is_restored_once_and_never_over_an_unseen_edit(ana, laptop):
    memory_id = await save(laptop, "Take 1")
    url = f"/memory/{memory_id}/history"
    for version in range(1, 23):
        await laptop.call(
            "memory_update", memory_id=memory_id, expected_version=version, content=f"Take {version + 1}"
        )
    numbers = [n for each in await every_page(ana, url) for n in re.findall(r"Version (\d+)", each.text)]
    assert numbers == [str(number) for number in range(23, 0, -1)]
    second = await ana.get(f"{url}/2")
    assert "Take <del>1</del><ins>2</ins>" in second.text
    assert (await ana.post(f"{url}/2", data={"version": 22})).status_code == 409
    for _ in range(2):
        assert (await ana.post(f"{url}/2", data=form(second))).status_code == 303
    assert await stored(laptop, memory_id, "version", "content") == (24, "Take 2")
    for missing in (0, 25, 10**30):
        assert (await ana.get(f"{url}/{missing}")).status_code == 404


async def test_deleting_needs_the_version_seen_and_can_be_undone(ana, laptop):
    memory_id = await save(laptop)
    await laptop.call("memory_update", memory_id=memory_id, expected_version=1, title="Gate")
    stale = await ana.post(f"/memory/{memory_id}/delete", data={"version": 1})
    assert stale.status_code == 409
    for _ in range(2):
        assert (await ana.post(f"/memory/{memory_id}/delete", data=form(stale))).status_code == 303
    assert listed(await ana.get("/memory")) == []
    for _ in range(2):
        assert (await ana.post(f"/memory/trash/{memory_id}/restore")).status_code == 303
    assert listed(await ana.get("/memory")) == [memory_id]


async def test_emptying_the_trash_is_one_call_and_spares_what_was_deleted_since(tmp_path):
    def throw_away(owner, count, content):
        for _ in range(count):
            changes.move_to_trash(owner, changes.create(owner, changes.text_of(content, None, ())))

    async with running_server(tmp_path / "data", rate_limit=2) as server:
        ana = await server.browser()
        await server.as_owner(throw_away, 450, "Seen")
        pages = await every_page(ana, "/memory/trash")
        assert sum(each.text.count("/restore") for each in pages) == 450
        await server.as_owner(throw_away, 1, "Later")
        assert (await ana.post("/memory/trash/empty", data=form(pages[-1]))).status_code == 303
        left = await ana.get("/memory/trash")
        assert re.findall(r'"Restore (\w+)"', left.text) == ["Later"]


async def test_incomplete_forms_are_refused_and_change_nothing(server, ana, laptop):
    memory_id = await save(laptop)
    before = server.contents(without=["last_used"])
    for path in (f"{memory_id}/edit", f"{memory_id}/delete", f"{memory_id}/history/1", "trash/empty"):
        for value in ("", "-1", "²", "9" * 5000, "2026-01-01T00:00:00.0"):
            sent = await ana.post(f"/memory/{path}", data={"version": value, "deleted_by": value})
            assert sent.status_code == 400
    assert server.contents(without=["last_used"]) == before


async def test_another_accounts_memory_looks_missing_and_a_stranger_must_sign_in(server, ana, stranger):
    theirs, visitor = await save(stranger), server.visitor()
    gets = [("GET", path) for path in ("{}", "{}/edit", "{}/history", "{}/history/1")]
    posts = [("POST", path) for path in ("{}/edit", "{}/delete", "{}/history/1", "trash/{}/restore")]
    for method, path in gets + posts:
        data = {"version": 1, "content": "Mine"} if method == "POST" else None
        answers = set()
        for memory_id in (theirs, "mem_missing", "x" * 2000):
            answer = await ana.request(method, "/memory/" + path.format(memory_id), data=data)
            answers.add((answer.status_code, re.sub(r"form_\w+", "", answer.text)))
        assert [status for status, _ in answers] == [404], path
        turned_away = await visitor.request(method, "/memory/" + path.format(theirs), data=data)
        assert turned_away.headers["location"].startswith("/login")
    for path in ("/memory", "/memory/new", "/memory/trash", "/activity"):
        assert (await visitor.get(path)).headers["location"].startswith("/login")
    assert await stored(stranger, theirs, "version") == (1,)


def spelled(pieces, without):
    return "".join(text for kind, text in pieces if kind != without)


@given(st.text("ab \n\r.预算", max_size=40), st.text("ab \n\r.预算", max_size=40))
def test_differences_spell_both_texts(old, new):
    pieces = differences(old, new)
    assert (spelled(pieces, "added"), spelled(pieces, "removed")) == (old, new)


def test_differences_mark_words_and_phrases_even_in_the_longest_repetitive_text():
    filler = "a " * 7990
    assert differences(f"{filler}old red {filler}", f"{filler}new blue {filler}") == [
        ("kept", filler),
        ("removed", "old red"),
        ("added", "new blue"),
        ("kept", f" {filler}"),
    ]


def test_a_text_changed_all_over_is_shown_as_replaced():
    old, new = "a b " * 8000, "a c " * 8000
    assert differences(old, new) == [("removed", old), ("added", new)]
