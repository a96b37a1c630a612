import pytest
import trio

from ryvna.core.activity import ACTIVITY
from ryvna.core.errors import RyvnaError
from ryvna.core.identity.records import ACCOUNTS, CONNECTIONS, Account, Actor
from ryvna.core.identity.scopes import READ_ONLY
from ryvna.core.memory import owner


async def save(assistant, content="The gate code is 2071", **more):
    return (await assistant.call("memory_save", content=content, **more))["memory_id"]


async def edit(assistant, memory_id, version, **fields):
    return await assistant.call("memory_update", memory_id=memory_id, expected_version=version, **fields)


async def delete(assistant, memory_id, version=1, **more):
    return await assistant.call("memory_delete", memory_id=memory_id, expected_version=version, **more)


async def listed(assistant, **arguments):
    pages = await assistant.pages("memory_search", **arguments)
    return [hit["memory_id"] for page in pages for hit in page["results"]]


async def usage(assistant):
    used = (await assistant.call("account_get"))["usage"]
    return used["memories"], used["memory_bytes"]


async def trash(server, before_serial=None):
    return await server.as_owner(lambda actor: list(owner.list_trash(actor, before_serial)))


async def empty_trash(server, deleted_by=None):
    steps, deleted_by = 1, deleted_by or server.clock()
    while await server.as_owner(owner.empty_trash_step, deleted_by):
        steps += 1
    return steps


async def set_limits(server, **limits):
    def change(actor):
        fields = {name: getattr(actor.account, name) for name in Account.__struct_fields__}
        ACCOUNTS.put(actor.tx, (actor.account.id,), Account(**fields | {"changed_limits": limits}))

    await server.as_owner(change)


async def test_one_assistant_reads_exactly_what_another_saved(laptop, phone):
    content = "\ufeff  Ｃafe\u0301 \x00<b>🙂</b>\r\n\n"
    saved = await laptop.call("memory_save", content=content, title="Lunch", tags=["Food", "town"])
    assert saved == {"memory_id": saved["memory_id"], "version": 1, "replayed": False}
    memory = await phone.call("memory_get", memory_id=saved["memory_id"])
    assert (memory["content"], memory["title"], memory["tags"]) == (content, "Lunch", ["Food", "town"])
    assert memory["updated_by"] == {"connection_id": laptop.id, "label": "Laptop"}
    assert memory["created_at"] == memory["updated_at"]


async def test_similar_and_equal_memories_stay_apart(laptop):
    ids = [await save(laptop, f"the gate code is {code}") for code in (2071, 5583, 5583)]
    assert await listed(laptop, query="gate code") == ids[::-1]


async def test_sixteen_saves_at_once_outlive_a_restart(server, laptop):
    async with trio.open_nursery() as nursery:
        for number in range(16):
            nursery.start_soon(save, laptop, f"note {number}")
    await server.restart()
    assert len(set(await listed(laptop))) == len(await listed(laptop, query="note")) == 16


@pytest.mark.parametrize(
    ("sent", "kept"),
    [('["a","b"]', ["a", "b"]), ("a", ["a"]), (None, []), ([" a ", "A", "", "b"], ["a", "b"])],
)
async def test_tags_are_understood_as_models_send_them(laptop, sent, kept):
    memory_id = await save(laptop, tags=sent, title=None, idempotency_key=None)
    assert (await laptop.call("memory_get", memory_id=memory_id))["tags"] == kept
    assert await listed(laptop, tags=sent, limit="5") == [memory_id]


async def test_the_largest_memory_is_stored(laptop):
    tags = [chr(0x20000 + number) + "ﷺ" * 63 for number in range(32)]
    memory_id = await save(laptop, "🙂" * 32_000, title="é" * 200, tags=tags)
    assert (await laptop.call("memory_get", memory_id=memory_id))["content"] == "🙂" * 32_000
    assert await listed(laptop, tags=tags) == [memory_id]


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("TOO_LARGE", {"content": "x" * 32_001}),
        ("TOO_LARGE", {"title": "x" * 201}),
        ("TOO_LARGE", {"tags": ["x" * 600]}),
        ("TOO_LARGE", {"tags": [str(number) for number in range(33)]}),
        ("TOO_LARGE", {"idempotency_key": "x" * 600}),
        ("INVALID_ARGUMENT", {"content": ""}),
        ("INVALID_ARGUMENT", {"content": " \n"}),
        ("INVALID_ARGUMENT", {"tags": [{}]}),
    ],
)
async def test_a_refused_save_changes_nothing(server, laptop, code, arguments):
    before = server.contents()
    await laptop.refused(code, "memory_save", **{"content": "fine"} | arguments)
    assert server.contents() == before


async def test_an_edit_replaces_only_what_it_names(laptop, phone):
    memory_id = await save(laptop, "old", title="Title", tags=["a"])
    assert (await edit(phone, memory_id, 1, content="new"))["version"] == 2
    memory = await laptop.call("memory_get", memory_id=memory_id)
    assert (memory["content"], memory["title"], memory["tags"]) == ("new", "Title", ["a"])
    assert memory["updated_by"]["connection_id"] == phone.id
    await edit(phone, memory_id, 2, title="", tags=[])
    memory = await laptop.call("memory_get", memory_id=memory_id)
    assert (memory["content"], memory["title"], memory["tags"]) == ("new", None, [])
    await phone.refused("INVALID_ARGUMENT", "memory_update", memory_id=memory_id, expected_version=3)


async def test_a_stale_version_is_refused_with_the_current_one(server, laptop):
    memory_id = await save(laptop)
    await edit(laptop, memory_id, 1, content="second")
    before = server.contents()
    for operation, more in [("memory_update", {"content": "third"}), ("memory_delete", {})]:
        error = await laptop.refused(
            "VERSION_CONFLICT", operation, memory_id=memory_id, expected_version=1, **more
        )
        assert error["details"] == {"current_version": 2}
    assert server.contents() == before


async def test_one_of_many_racing_edits_wins(laptop):
    memory_id, outcomes = await save(laptop), []

    async def race(content):
        answer = await laptop.attempt(
            "memory_update", memory_id=memory_id, expected_version=1, content=content
        )
        outcomes.append("won" if answer["ok"] else answer["error"]["code"])

    async with trio.open_nursery() as nursery:
        for content in "abcdefgh":
            nursery.start_soon(race, content)
    assert sorted(outcomes) == ["VERSION_CONFLICT"] * 7 + ["won"]


async def test_missing_deleted_and_foreign_ids_get_the_same_answer(server, laptop, stranger):
    mine, gone, theirs = await save(laptop), await save(laptop), await save(stranger)
    await delete(laptop, gone)
    before, messages = server.contents(), set()
    for memory_id in (gone, theirs, mine[:-1] + "z", mine[:-1], mine.upper(), mine + "\0", "🙂" * 600):
        for operation, more in [
            ("memory_get", {}),
            ("memory_history", {}),
            ("memory_history", {"revision": 1}),
            ("memory_update", {"expected_version": 1, "content": "x"}),
            ("memory_delete", {"expected_version": 1}),
        ]:
            messages.add(
                (await laptop.refused("NOT_FOUND", operation, memory_id=memory_id, **more))["message"]
            )
    assert len(messages) == 1
    assert server.contents() == before


async def test_a_read_only_connection_reads_but_cannot_save(server, laptop):
    reader, memory_id = await server.connect("Reader", scopes=READ_ONLY), await save(laptop)
    assert await listed(reader) == [memory_id]
    await reader.refused("INSUFFICIENT_SCOPE", "memory_save", content="x")


async def test_history_names_who_and_when_and_keeps_old_text(server, laptop, phone):
    memory_id = await save(laptop, "first", title="One", tags=["a"])
    server.jump(hours=1)
    await edit(phone, memory_id, 1, content="second", title="Two", tags=[])
    pages = await laptop.pages("memory_history", memory_id=memory_id, limit=1)
    (second,), (first,) = (page["revisions"] for page in pages)
    assert (second["revision"], second["author"]) == (2, {"connection_id": phone.id, "label": "Phone"})
    assert (first["revision"], first["author"]["label"]) == (1, "Laptop")
    assert first["created_at"] < second["created_at"]
    assert "content" not in first
    one = await laptop.call("memory_history", memory_id=memory_id, revision=1)
    assert one["revisions"] == [first | {"content": "first", "title": "One", "tags": ["a"]}]
    await laptop.refused("NOT_FOUND", "memory_history", memory_id=memory_id, revision=3)


async def test_a_replay_gives_the_first_result_and_the_current_version(server, laptop):
    saving = {"content": "first", "idempotency_key": "save"}
    first = await laptop.call("memory_save", **saving)
    memory_id = first["memory_id"]
    edited = await edit(laptop, memory_id, 1, content="second", idempotency_key="edit")
    used = await usage(laptop)
    await server.restart()
    assert await laptop.call("memory_save", **saving) == first | {"replayed": True, "current_version": 2}
    deleted = await delete(laptop, memory_id, 2, idempotency_key="delete")
    assert deleted == {"memory_id": memory_id, "replayed": False}
    gone = {"replayed": True, "current_version": None}
    assert await laptop.call("memory_save", **saving) == first | gone
    assert await edit(laptop, memory_id, 1, content="second", idempotency_key="edit") == edited | gone
    assert await delete(laptop, memory_id, 2, idempotency_key="delete") == deleted | gone
    assert await usage(laptop) == used


async def test_rest_offers_every_operation(laptop):
    async def rest(operation, **arguments):
        return (await laptop.rest(operation, **arguments)).raise_for_status().json()["data"]

    memory_id = (await rest("memory_save", content="old", tags=["a", "b"]))["memory_id"]
    await rest("memory_update", memory_id=memory_id, expected_version=1, content="new")
    assert (await rest("memory_get", memory_id=memory_id))["content"] == "new"
    assert len((await rest("memory_history", memory_id=memory_id))["revisions"]) == 2
    assert len((await rest("memory_search", query="new", tags=["a", "b"]))["results"]) == 1
    await rest("memory_delete", memory_id=memory_id, expected_version=2)
    assert (await rest("memory_search"))["results"] == []


async def test_usage_counts_the_record_and_every_revision_until_the_trash_is_emptied(server, laptop):
    memory_id = await save(laptop, "é" * 50, title="12345", tags=["12345"])
    assert await usage(laptop) == (1, 110 + 110)
    await edit(laptop, memory_id, 1, content="x" * 10)
    await delete(laptop, memory_id, 2)
    assert await usage(laptop) == (1, 20 + 110 + 20)
    await empty_trash(server)
    assert await usage(laptop) == (0, 0)


@pytest.mark.parametrize("limits", [{"memories": 1}, {"storage_bytes": 10}])
async def test_a_full_account_can_delete_and_has_room_once_the_trash_is_emptied(server, laptop, limits):
    await set_limits(server, **limits)
    memory_id = await save(laptop, "12345")
    await laptop.refused("QUOTA_EXCEEDED", "memory_save", content="x")
    await delete(laptop, memory_id)
    assert "trash" in (await laptop.refused("QUOTA_EXCEEDED", "memory_save", content="x"))["message"]
    await empty_trash(server)
    await save(laptop, "x")


async def test_activity_records_each_change(server, laptop, phone):
    memory_id = await save(laptop)
    await edit(phone, memory_id, 1, content="new")
    await delete(laptop, memory_id, 2)
    entries = await server.as_owner(lambda actor: list(ACTIVITY.scan(actor.tx, (actor.account.id,))))
    assert [(entry.action, entry.connection_id) for entry in entries if entry.subject_id == memory_id] == [
        ("memory.saved", laptop.id),
        ("memory.updated", phone.id),
        ("memory.deleted", laptop.id),
    ]


async def test_the_owner_restores_a_revision_as_a_new_one(server, laptop):
    memory_id = await save(laptop, "apples", title="Fruit")
    await edit(laptop, memory_id, 1, content="pears", title="")
    with pytest.raises(RyvnaError, match="at version 2"):
        await server.as_owner(owner.restore_revision, memory_id, 1, 1)
    await server.as_owner(owner.restore_revision, memory_id, 1, 2)
    memory = await laptop.call("memory_get", memory_id=memory_id)
    assert (memory["version"], memory["content"], memory["title"]) == (3, "apples", "Fruit")
    assert memory["updated_by"]["connection_id"] == await server.as_owner(lambda actor: actor.connection.id)
    assert (await listed(laptop, query="apples"), await listed(laptop, query="pears")) == ([memory_id], [])


async def test_the_trash_lists_the_last_deleted_first(server, laptop, phone, stranger):
    first, second = await save(laptop), await save(laptop)
    await delete(laptop, second)
    await delete(phone, first)
    await delete(stranger, await save(stranger))
    entries = await trash(server)
    assert [(each.memory.id, each.connection_id) for each in entries] == [
        (first, phone.id),
        (second, laptop.id),
    ]
    assert await trash(server, entries[0].memory.serial) == entries[1:]


async def test_a_memory_comes_back_from_the_trash_as_it_was(server, laptop, stranger):
    memory_id = await save(laptop, tags=["home"])
    before = await laptop.call("memory_get", memory_id=memory_id)
    await delete(laptop, memory_id)
    with pytest.raises(RyvnaError, match="No such memory"):
        await server.as_owner(owner.restore_from_trash, memory_id, account="ben")
    await server.as_owner(owner.restore_from_trash, memory_id)
    assert await laptop.call("memory_get", memory_id=memory_id) == before
    assert await listed(laptop, query="gate", tags="home") == [memory_id]
    assert await trash(server) == []


async def test_emptying_the_trash_goes_in_steps_and_leaves_no_text(server, laptop, monkeypatch):
    monkeypatch.setattr(owner, "REVISIONS_PER_STEP", 2)
    memory_id = await save(laptop, "xylophones", tags=["xylophones"])
    for version in range(1, 6):
        await edit(laptop, memory_id, version, content=f"xylophones {version}")
    await delete(laptop, memory_id, 6)
    assert await server.as_owner(owner.empty_trash_step, server.clock())
    assert await trash(server) == []
    with pytest.raises(RyvnaError, match="No such memory"):
        await server.as_owner(owner.restore_from_trash, memory_id)
    assert await empty_trash(server) == 3
    assert await usage(laptop) == (0, 0)
    assert "xylo" not in repr(server.contents())


async def test_emptying_the_trash_spares_what_was_deleted_since(server, laptop):
    early, late = await save(laptop), await save(laptop)
    await delete(laptop, early)
    asked_at = server.clock()
    server.jump(seconds=1)
    await delete(laptop, late)
    await empty_trash(server, asked_at)
    assert [entry.memory.id for entry in await trash(server)] == [late]


async def test_no_assistant_can_use_the_owners_functions(server, laptop):
    memory_id = await save(laptop)

    def as_laptop(person, function, *args):
        connection = CONNECTIONS.require(person.tx, (person.account.id, laptop.id))
        function(Actor(person.tx, person.now, person.account, connection), *args)

    for attempt in [
        (owner.restore_revision, memory_id, 1, 1),
        (owner.list_trash,),
        (owner.restore_from_trash, memory_id),
        (owner.empty_trash_step, server.clock()),
    ]:
        with pytest.raises(RyvnaError, match="Only the account's owner"):
            await server.as_owner(as_laptop, *attempt)
