import random
from datetime import datetime

import pytest
from msgspec.structs import replace

from ryvna.core.memory import changes, owner
from ryvna.core.search import index
from ryvna.core.search.analysis import LANGUAGES, analyser_for
from ryvna.core.search.keys import prefix
from ryvna.core.search.stop_words import STOP_WORDS

from .support.server import running_server
from .test_memory import delete, edit, listed, save

FILLER = "Nothing of note happened on the way, and we started again. "


async def save_many(server, contents, tags=()):
    def run(actor):
        return [changes.create(actor, changes.text_of(content, None, tags)).id for content in contents]

    return await server.as_owner(run)


async def save_at(server, moment, content, tags=()):
    def run(actor):
        then = replace(actor, now=datetime.fromisoformat(moment))
        return changes.create(then, changes.text_of(content, None, tags)).id

    return await server.as_owner(run)


FOUND_BY_WORDS = [
    ("下个季度的预算已经批准", ["预算", "批"]),
    ("先跑run-lint再提交", ["lint", "run-lint", "提交"]),
    ("明日はサーバーを再起動する", ["サーバー", "ｻｰﾊﾞｰ", "起動"]),
    ("다음 분기 예산이 승인되었다", ["예산"]),
    ("งบประมาณได้รับการอนุมัติ", ["อนุมัติ"]),
    ("José moved to Málaga", ["jose", "malaga", "jose malaga", "JOSE\u0301"]),
    ("Straße in Łódź, Tromsø, İzmir", ["strasse", "lodz", "tromso", "izmir"]),
    ("Ｆｕｌｌ ﬁle hy\u00adphen one\u200btwo", ["full", "file", "hyphen", "two"]),
    ("Встреча в Москве", ["москве"]),
    ("MAX_RETRY_LIMIT", ["retry limit", "max_retry_limit", "maxRetryLimit"]),
    ("api.getUserId(HTTPServer)", ["getuserid", "user", "api", "http", "server"]),
    ("She was running meetings", ["runs", "meeting"]),
    ("Ann’s dog can’t swim", ["ann", "Ann's", "can't"]),
    ("to be or not to be", ["to be"]),
    ("Party 🎉", ["🎉"]),
    ("pile" + "\u0301" * 15_000 + "\u0323" * 15_000, ["pile"]),
    ("x" * 600, ["x" * 600]),
    ("𐌰" * 600, ["𐌰" * 600]),
    ("Book the restaurant", ["restaurnt", "restuarant", "restaurrant", "westaurant"]),
    ("Weekly meeting", ["meetnig", "emeting"]),
]


@pytest.mark.parametrize(
    ("content", "queries"), FOUND_BY_WORDS, ids=lambda value: value[:12] if isinstance(value, str) else ""
)
async def test_a_memory_is_found_by_its_words(laptop, content, queries):
    await save(laptop, "Something unrelated")
    memory_id = await save(laptop, content)
    for query in queries:
        assert await listed(laptop, query=query) == [memory_id], query


@pytest.mark.parametrize(
    ("query", "better", "worse"),
    [
        ("C++", "I write C++", "I write C#"),
        ("C#", "I write C#", "I write C++"),
        ("user_id", "the user_id column", "user id"),
        ("foo.bar", "call foo.bar now", "bar foo"),
        ("预算", "预算", "算预"),
        ("tea", "tea tea milk", "tea milk milk"),
        ("tea", "tea", "tea with a lot of milk"),
        ("milk or saffron", "saffron rice", "milk rice"),
    ],
)
async def test_the_closer_match_comes_first(laptop, query, better, worse):
    await save(laptop, "milk and more milk and much else besides, " * 3)
    ids = [await save(laptop, better), await save(laptop, worse)]
    assert [found for found in await listed(laptop, query=query) if found in ids] == ids


async def test_a_result_shows_a_short_memory_whole_and_title_and_tags_are_searched(laptop):
    memory_id = await save(laptop, " Ring twice\n", title="Doorbell", tags=["house"])
    updated_at = (await laptop.call("memory_get", memory_id=memory_id))["updated_at"]
    for query in ("ring", "doorbell", "house"):
        assert (await laptop.call("memory_search", query=query))["results"] == [
            {
                "memory_id": memory_id,
                "title": "Doorbell",
                "excerpt": " Ring twice\n",
                "truncated": False,
                "tags": ["house"],
                "version": 1,
                "updated_at": updated_at,
            }
        ]


async def test_no_query_is_a_syntax_error(laptop):
    memory_id = await save(laptop, "I can't do a/b in C#, NOT at 20%")
    for query in ("can't", "a/b", "C#", "20%", "NOT", "*", " ", "", None, '"a/b" AND (', "ﷺ " * 499 + "20"):
        assert await listed(laptop, query=query) == [memory_id], query
    for query in ('"', "\0", "\u0301", "\\", "=", "-", "\u200d"):
        assert await listed(laptop, query=query) == [], query
    await laptop.refused("TOO_LARGE", "memory_search", query="x" * 1001)


async def test_nonsense_stop_words_and_near_misses_find_nothing(laptop):
    await save(laptop, "What is the gate code? It is 20715, by the restaurant")
    for query in ("qzxv wkjh", "what is the weather", "gale", "20716", "rextaurent"):
        assert await listed(laptop, query=query) == [], query


async def test_a_known_word_is_not_corrected(laptop):
    horse, _ = await save(laptop, "horse"), await save(laptop, "house")
    assert await listed(laptop, query="horse") == [horse]


async def test_only_the_new_words_find_an_edited_memory(laptop):
    memory_id = await save(laptop, "parked in the garage", tags=["car"])
    await edit(laptop, memory_id, 1, content="left at the station", tags=["train"])
    assert await listed(laptop, query="garage") == await listed(laptop, tags="car") == []
    assert await listed(laptop, query="station") == await listed(laptop, tags="train") == [memory_id]


async def test_accounts_find_only_their_own(laptop, stranger):
    await save(laptop, "secret restaurant", tags=["food"])
    for arguments in ({}, {"query": "secret"}, {"query": "restaurnt"}, {"tags": "food"}):
        assert await listed(stranger, **arguments) == []


@pytest.mark.parametrize("repeats", [0, 3, 4, 5, 250, 500])
@pytest.mark.parametrize(
    ("passage", "query"),
    [
        ("the Málaga paintings are art", "art painting malaga"),
        ("预算已经批准", "预算"),
        ("the battery is dying", "dying"),
        ("a fine restaurant", "restaurnt"),
    ],
)
async def test_a_long_memorys_excerpt_is_the_part_that_matches(laptop, repeats, passage, query):
    content = f"Some art. {FILLER * repeats}{passage} {FILLER * (500 - repeats)}"
    await save(laptop, content)
    (hit,) = (await laptop.call("memory_search", query=query))["results"]
    assert passage in hit["excerpt"]
    assert hit["excerpt"] in content
    assert hit["truncated"]
    assert len(hit["excerpt"]) <= 500


async def test_an_excerpt_is_the_beginning_when_no_part_matches(laptop):
    await save(laptop, "First. " + FILLER * 50, title="Journey")
    for query in ("journey", None):
        (hit,) = (await laptop.call("memory_search", query=query))["results"]
        assert hit["excerpt"].startswith("First. ")


@pytest.mark.parametrize("query", [None, "note"])
async def test_a_tag_filter_needs_every_tag_in_any_case(laptop, query):
    both = [await save(laptop, "note", tags=["Work", "urgent"]) for _ in range(3)]
    work = await save(laptop, "note", tags=["work"])
    await save(laptop, "note on urgent work")
    assert await listed(laptop, query=query, tags=["URGENT", "work"], limit=2) == both[::-1]
    assert set(await listed(laptop, query=query, tags=["work"], limit=2)) == {work, *both}
    assert await listed(laptop, query=query, tags=["work", "unheard-of"]) == []


@pytest.mark.parametrize("more", [{}, {"query": "note"}, {"tags": "a"}, {"tags": ["a", "b"]}])
async def test_time_filters_take_dates_and_times_as_models_write_them(server, laptop, more):
    moments = ["2026-03-01T00:00Z", "2026-03-01T23:59:59.999999Z", "2026-03-02T00:00Z", "2026-03-02T12:00Z"]
    ids = [await save_at(server, moment, "note", ["a", "b"]) for moment in moments]
    for since, until, expected in [
        ("2026-03-01", "2026-03-01", ids[:2]),
        ("2026-03-02", None, ids[2:]),
        ("", "2026-03-02T00:00:00Z", ids[:3]),
        ("2026-03-02 12:00", None, ids[3:]),
        ("2026-03-02t12:00:00.000z", None, ids[3:]),
        ("2026-03-02 12:00:00 UTC", None, ids[3:]),
        ("2026-03-02T02:00:00+02:00", "2026-03-02T06:59-05:00", ids[2:3]),
        ("2026-03-02T02:00:00 02:00", None, ids[2:]),
        ("0001-01-01T00:00+14:00", "9999-12-31", ids),
        (None, "2026-02-28", []),
    ]:
        assert await listed(laptop, since=since, until=until, limit=1, **more) == expected[::-1], (
            since,
            until,
        )


async def test_a_bad_time_is_refused_with_an_example(laptop):
    for moment in ("last week", "2026-02-30", "03/01/2026", "\0"):
        error = await laptop.refused("INVALID_ARGUMENT", "memory_search", since=moment)
        assert "2026-03-31" in error["message"]
    await laptop.refused("INVALID_ARGUMENT", "memory_search", since="2026-03-02", until="2026-03-01")


async def test_without_a_query_the_last_changed_comes_first(laptop):
    first, second, third = [await save(laptop) for _ in range(3)]
    await edit(laptop, first, 1, title="Gate")
    assert await listed(laptop) == [first, third, second]


@pytest.mark.parametrize("query", [None, "note"])
async def test_eight_hundred_memories_come_in_bounded_pages(server, laptop, query):
    ids = await save_many(server, [f"note {number} " + "word " * (number % 90) for number in range(800)])
    assert len((await laptop.call("memory_search", query=query))["results"]) == 20
    pages = await laptop.pages("memory_search", query=query, limit=100)
    assert sorted(hit["memory_id"] for page in pages for hit in page["results"]) == sorted(ids)
    assert max(len(str(page)) for page in pages) < 14_000


@pytest.mark.parametrize("query", [None, "red green blue"])
async def test_changes_between_pages_neither_repeat_nor_hide_a_result(server, laptop, query):
    chance = random.Random(1)
    words = ["red", "green", "green", "blue", "grey"]
    await save_many(server, [" ".join(chance.choices(words, k=chance.randint(1, 9))) for _ in range(60)])
    expected, seen, cursor = await listed(laptop, query=query), [], None
    while cursor or not seen:
        page = await laptop.call("memory_search", query=query, limit=5, cursor=cursor)
        ids, cursor = [hit["memory_id"] for hit in page["results"]], page["next_cursor"]
        seen += ids
        await edit(laptop, ids[0], 1, content="blue " + FILLER * 5)
        for memory_id in ids[2:]:
            await delete(laptop, memory_id)
        await save_many(server, ["red"] * 20)
    assert seen == expected


async def test_a_cursor_is_short_and_fits_only_its_own_search(server, laptop, phone):
    query = " ".join(f"w{number}" for number in range(200))
    await save_many(server, [query] * 3)
    cursor = (await laptop.call("memory_search", query=query, limit=1))["next_cursor"]
    assert len(cursor) < 100
    assert len(set(await listed(laptop, query=query, limit=1))) == 3
    await phone.refused("INVALID_CURSOR", "memory_search", query=query, cursor=cursor)
    for other in ({"query": "w1"}, {"query": None}, {"tags": "a"}, {"since": "2020-01-01"}):
        await laptop.refused("INVALID_CURSOR", "memory_search", **{"query": query} | other, cursor=cursor)


async def test_a_damaged_index_serves_no_deleted_or_foreign_memory(server, laptop, stranger):
    await delete(laptop, await save(laptop, "deleted"))
    for _ in range(3):
        await save(stranger, "foreign")

    def point_at(actor, serial):
        posting = serial.to_bytes(4) + b"\0\1\0\1"
        index.POSTINGS.add(actor.tx, [(prefix(actor.account.id) + b"w%d" % serial, posting)])

    for serial in (1, 2):
        await server.as_owner(point_at, serial)
        page = await laptop.call("memory_search", query=f"w{serial}")
        assert (page["results"], page["damaged"]) == ([], 1)
    await server.as_owner(point_at, 3)
    assert await listed(laptop, query="w3") == []


async def test_changing_the_language_rebuilds_the_index(tmp_path):
    async with running_server(tmp_path) as server:
        laptop = await server.connect("Laptop")
        memory_id = await save(laptop, "Die Kinder spielen")
        assert await listed(laptop, query="Kind") == []
    async with running_server(tmp_path, search_language="german") as server:
        laptop = await server.connect("Laptop")
        assert await listed(laptop, query="Kind") == [memory_id]
        assert await listed(laptop, query="die Katze") == []


async def test_a_new_analyser_rebuilds_the_index_and_a_plain_restart_does_not(
    server, laptop, monkeypatch, caplog
):
    caplog.set_level("INFO", "ryvna")
    memory_id = await save(laptop)
    await server.as_owner(lambda actor: index.POSTINGS.clear(actor.tx))
    await server.restart()
    assert await listed(laptop, query="gate") == []
    assert "Rebuilding" not in caplog.text
    monkeypatch.setattr(index, "VERSION", "next")
    await server.restart()
    assert await listed(laptop, query="gate") == [memory_id]
    assert "Rebuilding the index of words" in caplog.text


def test_stop_words_are_written_as_their_language_reads_them():
    for language, words in STOP_WORDS.items():
        assert language in LANGUAGES
        assert [word for word, _ in analyser_for(language).words(words)] == words.split()


@pytest.mark.parametrize("seed", range(4))
async def test_the_index_agrees_with_the_memories_after_any_changes(server, laptop, stranger, seed):
    chance = random.Random(seed)
    # Any word of a family finds the others, and no other family.
    families = [
        ["meet", "meeting", "Meetings"],
        ["café", "CAFE"],
        ["预算"],
        ["user_id", "userId"],
        ["z" * 600],
    ]
    words = [word for family in families for word in family]
    live, trashed = {}, {}
    await save(stranger, " ".join(words), tags=["t1"])

    def text():
        content = " ".join(chance.choices(words, k=chance.randint(1, 3)))
        return {"content": content, "tags": chance.sample(["t1", "t2"], chance.randint(0, 2))}

    def index_tables():
        return {name: rows for name, rows in server.contents().items() if name.startswith("search_")}

    for _ in range(80):
        action = chance.choice(["save", "edit", "delete", "revert", "restore"]) if live else "save"
        memory_id = chance.choice(list(live)) if live else None
        if action == "edit":
            live[memory_id].append(text())
            await edit(laptop, memory_id, len(live[memory_id]) - 1, **live[memory_id][-1])
        elif action == "delete":
            trashed[memory_id] = live.pop(memory_id)
            await delete(laptop, memory_id, len(trashed[memory_id]))
        elif action == "revert":
            await server.as_owner(owner.restore_revision, memory_id, 1, len(live[memory_id]))
            live[memory_id].append(live[memory_id][0])
        elif action == "restore" and trashed:
            memory_id, live[memory_id] = trashed.popitem()
            await server.as_owner(owner.restore_from_trash, memory_id)
        else:
            first = text()
            live[await save(laptop, **first)] = [first]

        family, tags = chance.choice([None, *families]), text()["tags"]
        assert sorted(await listed(laptop, query=family and chance.choice(family), tags=tags)) == sorted(
            memory_id
            for memory_id, (*_, latest) in live.items()
            if set(tags) <= set(latest["tags"]) and set(family or words) & set(latest["content"].split())
        )
        kept = index_tables()
        await server.as_owner(lambda actor: index.rebuild(actor.tx))
        assert index_tables() == kept
