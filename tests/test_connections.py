"""Credentials, scopes, and what the owner can do to a connection."""

import pytest

from ryvna.core.catalog import OPERATIONS
from ryvna.core.errors import RyvnaError
from ryvna.core.identity import connections, credentials
from ryvna.core.identity.scopes import FULL_ACCESS, READ_ONLY

from .support.assistant import Assistant, sdk_client


async def test_a_connection_learns_who_it_is(laptop):
    profile = await laptop.call("account_get")
    assert profile["account"]["handle"] == "ana"
    me = profile["connection"]
    assert (me["connection_id"], me["label"], me["alias"]) == (laptop.id, "Laptop", "laptop")
    assert me["scopes"] == list(FULL_ACCESS)
    assert profile["limits"]["storage_bytes"] == 10 * 2**30


@pytest.mark.parametrize("method", ["POST", "GET", "HEAD", "DELETE"])
async def test_without_a_good_credential_every_door_says_401(server, laptop, method):
    for headers in (
        {},
        {"authorization": "Bearer"},
        {"authorization": f"Bearer {laptop.key}x"},
        {"authorization": laptop.key},
    ):
        response = await server.http.request(method, "/api/mcp", headers=headers)
        assert response.status_code == 401
        assert response.headers["www-authenticate"].startswith("Bearer ")
    assert (await server.http.get("/api/v1/account")).json()["error"]["code"] == "AUTH_REQUIRED"
    await Assistant(server, None, "nonsense").refused("INVALID_CREDENTIAL", "account_get")


async def test_keys_are_stored_only_as_hashes(server, laptop):
    assert (
        laptop.key.removeprefix("ryvna_key_").encode() not in (server.folder / "store/data.mdb").read_bytes()
    )


async def test_a_read_only_connection_sees_and_runs_only_reads(server):
    reader = await server.connect("Reader", scopes=READ_ONLY)
    async with sdk_client(f"{server.url}/api/mcp", reader.key) as client:
        shown = {tool.name for tool in (await client.list_tools()).tools}
    assert shown == {f"ryvna_{name}" for name, operation in OPERATIONS.items() if operation.method == "GET"}
    for name in OPERATIONS:
        if f"ryvna_{name}" not in shown:
            await reader.refused("INSUFFICIENT_SCOPE", name)
    assert (await reader.rest("memory_save", content="a")).status_code == 403


async def test_a_key_ends_with_its_term(server):
    brief = await server.connect("Brief", days=90)
    server.jump(days=89)
    await brief.call("account_get")
    server.jump(days=1)
    await brief.refused("INVALID_CREDENTIAL", "account_get")


async def test_reconnecting_keeps_mail_and_settings_and_ends_the_old_key(server, laptop, phone):
    await laptop.call("connection_message_send", to="@phone", body="kept")
    await phone.call("connection_listen")
    key = await server.as_owner(
        lambda owner: credentials.issue_key(owner.tx, connections.reconnect(owner, phone.id, None, None))
    )
    await phone.refused("INVALID_CREDENTIAL", "account_get")
    renewed = Assistant(server, phone.id, key)
    assert (await renewed.call("connection_inbox_get"))["messages"][0]["body"] == "kept"
    assert (await renewed.call("account_get"))["connection"]["alias"] == "phone"


async def test_nothing_brings_back_an_archived_connection(server, laptop):
    await server.as_owner(connections.archive, laptop.id)
    assert not (await server.as_owner(connections.unhide, laptop.id)).archived
    with pytest.raises(RyvnaError, match="cannot be reconnected"):
        await server.as_owner(connections.reconnect, laptop.id, None, None)
    await laptop.refused("CONNECTION_REVOKED", "account_get")
    assert (await laptop.rest("account_get")).status_code == 401


async def test_an_alias_stays_taken_until_the_owner_clears_it(server, laptop):
    await server.as_owner(connections.revoke, laptop.id)
    with pytest.raises(RyvnaError, match="belongs to"):
        await server.connect("New", alias="@LAPTOP")
    await server.connect("Theirs", alias="laptop", account="ben")
    await server.as_owner(connections.set_alias, laptop.id, "")
    await server.connect("New", alias="@LAPTOP")


async def test_owner_is_reserved_and_cannot_be_changed(server, laptop):
    for label, alias in (
        ("Own er", None),
        ("ＯＷＮＥＲ", None),
        ("@laptop", None),
        ("Fine", "@Owner"),
        ("Fine", "a b"),
    ):
        with pytest.raises(RyvnaError):
            await server.connect(label, alias=alias)
    owner_id = await server.as_owner(lambda owner: owner.connection.id)
    for change in (connections.revoke, connections.archive):
        with pytest.raises(RyvnaError, match="built in"):
            await server.as_owner(change, owner_id)


async def test_fifty_connections_fit_beside_the_owner(server):
    made = [await server.connect(f"Assistant {number}") for number in range(50)]
    with pytest.raises(RyvnaError, match="limit of 50"):
        await server.connect("One too many")
    await server.as_owner(connections.revoke, made[0].id)
    await server.connect("Now there is room")


async def test_last_use_is_saved_rarely_and_at_the_end(server, laptop):
    def last_used():
        with server.service.store.read() as tx:
            return connections.LAST_USED.get(tx, (laptop.id,))

    await laptop.call("account_get")
    assert last_used() is None
    server.jump(minutes=15)
    await server.until(last_used)
    first = last_used()
    await laptop.call("account_get")
    await server.restart()
    assert last_used() > first
