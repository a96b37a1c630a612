"""Search by meaning, with the real model."""

import random
import shutil
import subprocess
import sys

import pytest
import trio

from ryvna.core import erasure
from ryvna.core.errors import RyvnaError
from ryvna.core.memory import owner
from ryvna.core.search import matrix, vectors
from ryvna.service.model import model_files

from . import test_search
from .support.model import add_model, embedded
from .test_damage import flip
from .test_memory import delete, edit, listed, save
from .test_search import FILLER, save_many

FACTS = {
    "my pet": "my dog is a beagle",
    "what vehicle do I own?": "I drive a 2019 Toyota Corolla",
    "food allergies": "Peanuts make my throat swell up",
    "which code editor": "I prefer Neovim for programming",
    "upcoming vacation": "We fly to Lisbon for a holiday in May",
}


@pytest.fixture
async def server(server, model_folder):
    await add_model(server, model_folder)
    return server


async def test_a_memory_is_found_by_what_it_means_and_only_in_its_account(server, laptop, stranger):
    ids = [await save(laptop, content) for content in FACTS.values()]
    await embedded(server)
    for query, memory_id in zip(FACTS, ids, strict=True):
        assert (await listed(laptop, query=query))[:1] == [memory_id], query
        assert await listed(stranger, query=query) == []


async def test_nonsense_and_other_topics_find_nothing(server, laptop):
    await save_many(server, [*FACTS.values(), "xkcd qwfp", "the gate code is 2071", "下个季度的预算已经批准"])
    await embedded(server)
    for query in ("qzxv wkjh", "quantum chromodynamics", "5583", "天气", "?!", "[CLS] [SEP]", "##ing"):
        assert await listed(laptop, query=query) == [], query


@pytest.mark.parametrize(("content", "queries"), test_search.FOUND_BY_WORDS[:14], ids=range(14))
async def test_words_still_win(server, laptop, content, queries):
    await save_many(server, FACTS.values())
    memory_id = await save(laptop, content)
    await embedded(server)
    for query in queries:
        assert (await listed(laptop, query=query))[:1] == [memory_id], query


test_no_query_is_a_syntax_error = test_search.test_no_query_is_a_syntax_error


async def test_a_memory_that_waits_for_the_model_is_found_by_its_words(server, laptop, monkeypatch):
    await save_many(server, ["my dog is a beagle", "our puppy likes walks", "the cat is called Tom"])
    await embedded(server)
    monkeypatch.setattr(vectors, "waiting", lambda *_: ())
    waiting = await save(laptop, "the pet passport is in the drawer")
    assert (await listed(laptop, query="pet"))[0] == waiting


async def test_meaning_follows_edits_deletes_restores_and_restarts(server, laptop):
    memory_id = await save(laptop, "my dog is a beagle")
    await embedded(server)
    assert await listed(laptop, query="pet") == [memory_id]
    await edit(laptop, memory_id, 1, content="I drive a Toyota Corolla")
    await server.restart()
    await embedded(server)
    assert await listed(laptop, query="pet") == await listed(laptop, query="beagle") == []
    assert await listed(laptop, query="vehicle") == [memory_id]
    await laptop.call("memory_delete", memory_id=memory_id, expected_version=2)
    assert await listed(laptop, query="vehicle") == [] == server.contents()["search_vectors"]
    await server.as_owner(owner.restore_from_trash, memory_id)
    await embedded(server)
    assert await listed(laptop, query="vehicle") == [memory_id]


async def test_another_models_vectors_are_made_again(server, laptop):
    memory_id = await save(laptop, "my dog is a beagle")
    await embedded(server)

    def as_if_by_another(actor):
        vectors.VECTORS.put(actor.tx, (actor.account.id, 1), vectors.Vectors(1, b"other"))
        vectors.PROGRESS.put(actor.tx, (actor.account.id,), vectors.Progress("another", 1, 1))

    await server.as_owner(as_if_by_another)
    await server.restart()
    await embedded(server)
    assert await listed(laptop, query="pet") == [memory_id]


async def test_a_long_memorys_excerpt_is_the_passage_that_matched(server, laptop):
    dog = "Our beagle Rufus needs two walks a day. He is a hungry dog, and barks at the vet. " * 3
    await save(laptop, f"{FILLER * 40}{dog}{FILLER * 40}The serial is ZX81. {FILLER * 9}")
    await embedded(server)
    for query, words in (("my pet", "beagle"), ("zx81 computer", "ZX81")):
        (hit,) = (await laptop.call("memory_search", query=query))["results"]
        assert words in hit["excerpt"] and hit["truncated"]


@pytest.mark.parametrize("short_list", [20, 600])
async def test_filters_and_pages_hold_for_meaning_while_memories_change(
    server, laptop, monkeypatch, short_list
):
    monkeypatch.setattr(matrix, "SHORT_LIST", short_list)
    chance = random.Random(1)
    animals = ["dog", "puppy", "cat", "pet", "hamster"]
    tagged = await save_many(server, [f"my {chance.choice(animals)} is {age}" for age in range(30)], ["home"])
    await save_many(server, [f"my pet dog is {age}" for age in range(30)])
    await embedded(server)
    search = {"query": "my pet", "tags": "home", "limit": 4}
    expected = [
        hit["memory_id"] for page in await laptop.pages("memory_search", **search) for hit in page["results"]
    ]
    assert len(expected) >= min(short_list, 25) and set(expected) <= set(tagged)

    seen, page = [], {"has_more": True, "next_cursor": None}
    while page["has_more"]:
        page = await laptop.call("memory_search", **search, cursor=page["next_cursor"])
        seen += [hit["memory_id"] for hit in page["results"]]
        assert len(page["next_cursor"] or "") < 100
        await delete(laptop, seen[-1])
        await save(laptop, "a new pet", tags=["home"])
        await embedded(server)
    assert [each for each in seen if each in expected] == expected and len(set(seen)) == len(seen)


async def test_a_cursor_ends_with_the_model(server, laptop):
    await save_many(server, ["my dog", "my cat"])
    await embedded(server)
    cursor = (await laptop.call("memory_search", query="pet", limit=1))["next_cursor"]
    await server.service.model.remove()
    await laptop.refused("INVALID_CURSOR", "memory_search", query="pet", limit=1, cursor=cursor)


async def test_deleting_an_account_erases_its_vectors(server, laptop):
    await save_many(server, FACTS.values())
    await embedded(server)
    await server.as_owner(erasure.begin)
    await server.until(lambda: not server.contents()["accounts"])
    assert server.contents()["search_vectors"] == server.contents()["search_progress"] == []


@pytest.mark.parametrize("damage", [None, lambda data: data[:-1], lambda data: data[:-1] + b"!"])
async def test_a_damaged_model_is_reported_and_words_go_on(
    server, laptop, installation, model_folder, damage
):
    memory_id = await save(laptop, "my dog is a beagle")
    weights = model_files.folder_in(server.folder) / model_files.WEIGHTS.name
    weights.write_bytes(damage(weights.read_bytes())) if damage else weights.unlink()
    await server.restart()
    assert (await listed(laptop, query="beagle"), await listed(laptop, query="pet")) == ([memory_id], [])
    assert "missing, cut off or altered" in server.service.model.problem
    assert weights.name in await trio.to_thread.run_sync(installation.fails, "search", "status")

    await trio.to_thread.run_sync(installation.run, "search", "install", "--from", model_folder)
    await server.until(lambda: server.service.runtime.meaning)
    await embedded(server)
    assert await listed(laptop, query="pet") == [memory_id]


async def test_commands_remove_and_download_the_model_under_a_running_server(
    server, laptop, installation, hub
):
    async def search(*args):
        return await trio.to_thread.run_sync(installation.json, "search", *args)

    assert (await search("remove"))["model"] is None
    await server.until(lambda: server.service.runtime.meaning is None)
    memory_id = await save(laptop, "my dog is a beagle")
    for hub.alter in (lambda data: data[1:], lambda data: data + bytes(10**6)):
        assert "Nothing was installed" in await trio.to_thread.run_sync(
            installation.fails, "search", "install"
        )
    assert not list(server.folder.glob("model*"))
    hub.alter = lambda data: data
    assert (await search("install"))["model"] == "all-MiniLM-L6-v2"
    await embedded(server)
    assert await search("status") == {"model": "all-MiniLM-L6-v2", "pending": 0, "problem": None}
    assert await listed(laptop, query="pet") == [memory_id]


def test_the_libraries_are_not_loaded_without_the_model(tmp_path, installation, model_folder):
    code = "import sys, ryvna.server.hosting; print({'onnxruntime', 'tokenizers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert "no store" in installation.fails("search", "install", "--from", model_folder)
    installation.account()
    shutil.copy(model_folder / "tokenizer.json", tmp_path)
    assert "no model_quantized.onnx" in installation.fails("search", "install", "--from", tmp_path)


async def test_the_old_versions_of_a_long_memory_crowd_out_no_other(server, laptop, monkeypatch):
    monkeypatch.setattr(matrix, "SHORT_LIST", 40)
    dog = await save(laptop, "my beagle sleeps on the sofa")
    notes = "My pet is a good pet, and I love my pet. " * 70
    diary = await save(laptop, notes)
    for version in range(1, 9):
        await embedded(server)
        assert await listed(laptop, query="pet") == [diary, dog], version
        await edit(laptop, diary, version, content=f"{notes} {version}")


def test_installing_keeps_the_disks_reserve_and_clears_up_after_a_kill(tmp_path, model_folder, monkeypatch):
    kill = "import os, sys; from pathlib import Path; from ryvna.service.model.model_files import install; "
    kill += "install(*map(Path, sys.argv[1:]), lambda done: os._exit(0))"
    subprocess.run([sys.executable, "-c", kill, tmp_path, model_folder], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (1 << 40, 0, 70 << 20))
    with pytest.raises(RyvnaError, match="too full"):
        model_files.install(tmp_path, model_folder, lambda done: None)
    assert list(tmp_path.iterdir()) == []


async def test_one_accounts_damaged_progress_holds_up_no_other(server, laptop, stranger):
    await save(laptop, "my dog is a beagle")
    await embedded(server)
    await flip(server, "search_progress")
    memory_id = await save(stranger, "my cat is called Tom")
    await server.until(lambda: len(server.contents()["search_vectors"]) == 2)
    assert await listed(stranger, query="pet") == [memory_id]
