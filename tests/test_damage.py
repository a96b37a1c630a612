"""A flipped bit spoils its own item, and nothing else."""

import json

import pytest
import trio

from ryvna.core import erasure
from ryvna.core.calls.idempotency import RETENTION
from ryvna.core.identity import connections
from ryvna.core.wake import targets

from .test_export_and_erasure import erased, exported
from .test_memory import save


async def flip(server, table, text=b""):
    """Damage the first record of the table that holds the text."""

    def change(tx, now):
        database = tx.databases[table]
        key, value = next(pair for pair in tx.raw.cursor(database) if text in pair[1])
        tx.raw.put(key, value[:-5] + bytes([value[-5] ^ 1]) + value[-4:], db=database)

    await server.service.write(change)


@pytest.mark.parametrize("query", ["note", None])
async def test_the_other_memories_are_still_found_and_exported(server, laptop, query, caplog):
    first, bad, last = [await save(laptop, f"note {word}") for word in ("one", "rotten", "three")]
    await flip(server, "memories", b"rotten")
    await laptop.refused("DATA_DAMAGED", "memory_get", memory_id=bad)
    await laptop.refused("DATA_DAMAGED", "memory_delete", memory_id=bad, expected_version=1)
    page = await laptop.call("memory_search", query=query)
    assert ([hit["memory_id"] for hit in page["results"]], page["damaged"]) == ([last, first], 1)
    manifest = json.loads((await exported(server)).read("ryvna.json"))
    assert manifest["memories"] == 2 and "damaged" in manifest["problems"][0]
    assert "damaged" in caplog.text


async def test_an_inbox_goes_on_past_a_damaged_message(server, laptop, phone):
    sent = [
        await laptop.call("connection_message_send", to="@phone", body=body) for body in ("a", "rotten", "c")
    ]
    await flip(server, "mail", b"rotten")
    await phone.refused("DATA_DAMAGED", "connection_thread_get", message_id=sent[1]["message_id"])
    pages = await phone.pages("connection_inbox_get", limit=1)
    assert [each["body"] for page in pages for each in page["messages"]] == ["a", "c"]
    assert pages[-1]["damaged"] == 1
    acknowledged = [await phone.call("connection_inbox_ack", receipt=page["receipt"]) for page in pages]
    assert acknowledged[-1]["pending"] == 0
    assert "damaged" not in await phone.call("connection_inbox_get")
    assert len(server.contents()["mail"]) == 3


async def test_a_conversation_goes_on_and_every_page_opens(server, laptop, friend):
    for body in ("a", "rotten"):
        sent = await friend.call("message_send", to="ana", body=body)
    await flip(server, "mail", b"rotten")
    last = await friend.call("message_send", to="ana", body="c")
    history = await laptop.call("conversation_get", conversation_id=sent["conversation_id"])
    assert [each["body"] for each in history["messages"]] == ["c", "a"]
    marked = {"conversation_id": sent["conversation_id"], "through_message_id": last["message_id"]}
    assert (await laptop.call("conversation_mark_read", **marked))["unread"] == 0
    ana, cara = await server.browser(), await server.browser("cara")
    for path in ("/", "/messages", "/activity"):
        assert [(await each.get(path)).status_code for each in (ana, cara)] == [200, 200], path
    assert (await ana.get("/messages/with/cara")).status_code == 200


async def test_a_damaged_notice_stops_neither_acknowledging_nor_revoking(server, laptop, phone):
    # Not trusted, so each is refused before any look-up, and the last waits for the budget.
    await server.as_owner(targets.choose, phone.id, "webhook", "http://hook.invalid")
    for _ in range(21):
        await laptop.call("connection_message_send", to="@phone", body="a")
    await server.until(lambda: len(server.contents()["notices_pending"]) == 1)
    await flip(server, "notices_pending")
    await phone.call("connection_inbox_ack", receipt=(await phone.call("connection_inbox_get"))["receipt"])
    await server.as_owner(connections.revoke, phone.id)
    await phone.refused("CONNECTION_REVOKED", "account_get")


async def test_other_files_are_still_listed(server, laptop):
    for name in ("good", "rotten"):
        await laptop.call("file_save_text", name=name, text="a")
    await flip(server, "file_listing", b"rotten")
    page = await laptop.call("file_list")
    assert ([each["name"] for each in page["files"]], page["damaged"]) == (["good"], 1)


async def test_deleting_an_account_goes_on_past_a_damaged_message(server, laptop, friend):
    await friend.call("message_send", to="ana", body="rotten")
    await laptop.call("message_send", to="cara", body="her secret")
    await save(laptop, "her secret")
    await flip(server, "mail", b"rotten")
    await server.as_owner(erasure.begin)
    await erased(server)
    assert "her secret" not in repr(server.contents())


@pytest.mark.parametrize("table", ["expiries", "mutations"])
async def test_sweeping_goes_on_and_leaves_what_is_damaged(server, laptop, table):
    for key in "abc":
        await laptop.call("memory_save", content="a", idempotency_key=key)
    await flip(server, table)
    server.jump(days=RETENTION.days + 1)
    await server.until(lambda: len(server.contents()["mutations"]) == 1)
    assert len(server.contents()[table]) == 1


@pytest.mark.parametrize("door", ["dashboard", "command"])
@pytest.mark.parametrize(
    "table", ["file_versions", "file_history", "file_trash", "memory_revisions", "memory_trash"]
)
async def test_the_rest_of_the_trash_is_emptied_and_the_damage_stays(
    server, laptop, installation, table, door
):
    versions = []
    for name in ("rotten", "good"):
        saved = await laptop.upload(name, b"\xff")
        versions.append(saved["version_id"])
        await laptop.call("file_delete", file_id=saved["file_id"], expected_current_version_id=versions[-1])
        await laptop.call("memory_delete", memory_id=await save(laptop, name), expected_version=1)
    await flip(server, table, versions[0].encode() if table == "file_history" else b"rotten")
    if door == "command":
        said = await trio.to_thread.run_sync(installation.fails, "cleanup", "ana")
    else:
        ana, form = await server.browser(), dict.fromkeys(("until", "deleted_by"), server.clock().isoformat())
        said = str([(await ana.post(f"/{each}/trash/empty", data=form)).text for each in ("memory", "files")])
    assert "good" not in repr(server.contents())
    assert len(server.contents()[table]) == 1 and "stays in the trash" in said
