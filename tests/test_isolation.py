"""Every operation in the registry, tried with another account's ids and without its scopes.

Ana and Ben are contacts, and have the same kinds of things. Everything that Ana keeps from Ben holds `SECRET`.
"""

import json
from itertools import combinations

import pytest
from msgspec.structs import replace

from ryvna.core.catalog import OPERATIONS
from ryvna.core.contacts import relations
from ryvna.core.identity.records import CONNECTIONS
from ryvna.core.identity.scopes import FULL_ACCESS

SECRET = "marmalade"

# Arguments that name nothing of anyone's. Any other must be tried in `CALLS`.
PLAIN = {
    *("body", "content", "title", "tags", "text", "name", "content_type", "size", "sha256", "kind"),
    *("query", "since", "until", "shared_with_me", "limit", "peek", "wait_seconds", "release"),
    *("expected_version", "revision", "idempotency_key"),
}


class Own(str):
    """Stands for the caller's own thing of this name, as `furnish` made it."""


MEMORY, FILE = {"memory_id": Own("memory")}, {"file_id": Own("file")}
CURRENT = FILE | {"expected_current_version_id": Own("version")}
LEASE, CURSOR = {"receiver_lease_id": Own("lease")}, {"cursor": Own("cursor")}
ADDRESSES = (Own("peer"), Own("peer_alias"), Own("peer_label"))

# An operation, the scopes that it needs, and arguments with which it succeeds.
CALLS = [
    ("account_get", "profile:read", {}),
    ("connections_list", "messages:read", {}),
    *(("connections_list", "messages:read", {"name": name}) for name in ADDRESSES),
    *(("connection_message_send", "messages:write", LEASE | {"to": to, "body": "Hi"}) for to in ADDRESSES),
    (
        "connection_message_send",
        "messages:write",
        LEASE | {"reply_to_message_id": Own("direct"), "body": "Hi"},
    ),
    ("connection_inbox_get", "messages:read", LEASE | CURSOR),
    ("connection_inbox_get", "messages:read", LEASE | {"after_message_id": Own("direct"), "peek": True}),
    ("connection_inbox_ack", "messages:write", LEASE | {"receipt": Own("direct_receipt")}),
    ("connection_thread_get", "messages:read", CURSOR | {"message_id": Own("direct")}),
    ("connection_listen", "messages:write", LEASE),
    ("connection_listen", "messages:write", LEASE | {"release": True}),
    ("memory_save", "memory:write", {"content": "Tea"}),
    ("memory_search", "memory:read", CURSOR),
    ("memory_search", "memory:read", {"query": f"{SECRET} jam"}),
    ("memory_get", "memory:read", MEMORY),
    ("memory_update", "memory:write", MEMORY | {"expected_version": 2, "content": "Tea"}),
    ("memory_delete", "memory:write", MEMORY | {"expected_version": 2}),
    ("memory_history", "memory:read", MEMORY | CURSOR),
    ("memory_history", "memory:read", MEMORY | {"revision": 1}),
    ("contacts_list", "contacts:read", CURSOR),
    ("message_send", "messages:write", {"to": Own("friend"), "body": "Hi"}),
    (
        "message_send",
        "messages:write files:share",
        {"to": Own("friend"), "body": "Hi", "attachment_version_ids": Own("versions")},
    ),
    ("inbox_get", "messages:read", CURSOR),
    ("inbox_ack", "messages:write", {"receipt": Own("contact_receipt")}),
    ("conversation_get", "messages:read", CURSOR | {"conversation_id": Own("conversation")}),
    (
        "conversation_mark_read",
        "messages:write",
        {"conversation_id": Own("conversation"), "through_message_id": Own("letter")},
    ),
    ("file_save_text", "files:write", CURRENT | {"name": "new.txt", "text": "Tea"}),
    ("file_upload_begin", "files:write", CURRENT | {"name": "new.bin", "size": 3}),
    ("file_upload_complete", "files:write", {"upload_id": Own("upload")}),
    ("file_list", "files:read", CURSOR),
    ("file_list", "files:read", {"query": SECRET}),
    ("file_list", "files:read", {"shared_with_me": True}),
    ("file_get", "files:read", FILE | CURSOR | {"version_id": Own("version")}),
    ("file_read_text", "files:read", FILE | CURSOR | {"version_id": Own("version")}),
    ("file_delete", "files:write", CURRENT),
    ("file_unshare", "files:share", FILE | {"handle": Own("friend"), "version_id": Own("version")}),
]


def owned(template):
    return [name for name, value in template.items() if isinstance(value, Own)]


async def furnish(server, account, word):
    """An assistant of an account that has two of everything, with `word` in all its text, and their ids."""
    me = await server.connect(f"{word} laptop", account=account)
    peer = await server.connect(f"{word} phone", account=account, alias=f"{word}-phone")
    handle = f"{word}-friend"
    friend = await server.connect("Tablet", account=handle)
    await befriend(server, account, handle)

    for _ in range(2):
        memory = await me.call("memory_save", content=word, title=word, tags=[word])
        direct = await peer.call("connection_message_send", to=me.id, body=word)
        letter = await friend.call("message_send", to=account, body=word)
    await me.call("memory_update", memory_id=memory["memory_id"], expected_version=1, content=f"More {word}")
    await me.call("connection_message_send", reply_to_message_id=direct["message_id"], body=word)

    await me.call("file_save_text", name=f"{word}.md", text=word)
    first = await me.call("file_save_text", name="draft.txt", text="A draft")
    over = {"file_id": first["file_id"], "expected_current_version_id": first["version_id"]}
    file = await me.call("file_save_text", name=f"{word}.txt", text=word * 5000, **over)
    await me.call("message_send", to=handle, body=word, attachment_version_ids=[file["version_id"]])
    theirs = await friend.call("file_save_text", name=f"{word}.csv", text=word)
    await friend.call("message_send", to=account, body=word, attachment_version_ids=[theirs["version_id"]])
    upload = await me.call("file_upload_begin", name=f"{word}.bin", size=len(word))
    put = await server.http.put(upload["upload_url"], headers=upload["upload_headers"], content=word)
    put.raise_for_status()

    return me, {
        "peer": peer.id,
        "peer_alias": f"@{word}-phone",
        "peer_label": f"{word} phone",
        "friend": handle,
        "memory": memory["memory_id"],
        "direct": direct["message_id"],
        "letter": letter["message_id"],
        "conversation": letter["conversation_id"],
        "file": file["file_id"],
        "first_version": first["version_id"],
        "version": file["version_id"],
        "versions": [file["version_id"]],
        "upload": upload["upload_id"],
        "direct_receipt": (await me.call("connection_inbox_get"))["receipt"],
        "contact_receipt": (await me.call("inbox_get"))["receipt"],
        "lease": (await me.call("connection_listen"))["receiver_lease_id"],
    }


async def befriend(server, account, handle):
    await server.as_owner(relations.request, handle, account=account)
    await server.as_owner(relations.accept, account, account=handle)


async def arguments_for(assistant, things, operation, template):
    """The template filled in with real ids, and with a real cursor from the page before."""
    takes = OPERATIONS[operation].signature.names
    arguments = template | {name: things[template[name]] for name in owned(template) if name != "cursor"}
    if "cursor" in template:
        arguments |= {"cursor": None} | ({"limit": 1} if "limit" in takes else {})
        arguments["cursor"] = (await assistant.call(operation, **arguments))["next_cursor"]
        assert arguments["cursor"]
    return arguments


def made_up(real):
    """Something of the same shape that names nothing."""
    return list(map(made_up, real)) if isinstance(real, list) else real[:-6] + "000000"


def swaps(names):
    return [chosen for count in range(len(names)) for chosen in combinations(names, count + 1)]


async def over_mcp(assistant, operation, arguments):
    return await assistant.attempt(operation, **arguments)


async def over_rest(assistant, operation, arguments):
    response = await assistant.rest(operation, **arguments)
    return response.json() | {"status": response.status_code}


@pytest.fixture(params=[over_mcp, over_rest])
def ask(request):
    return request.param


@pytest.fixture
async def people(server):
    ana, ben = await furnish(server, "ana", SECRET), await furnish(server, "ben", "jam")
    await befriend(server, "ana", "ben")
    return *ana, *ben


def test_every_operation_and_every_id_argument_is_tried():
    assert {operation for operation, _, _ in CALLS} == set(OPERATIONS)
    tried = {(operation, name) for operation, _, template in CALLS for name in owned(template)}
    taken = {
        (operation.name, name) for operation in OPERATIONS.values() for name in operation.signature.names
    }
    assert {(operation, name) for operation, name in taken - tried if name not in PLAIN} == set()


@pytest.mark.parametrize(("operation", "scopes", "template"), CALLS, ids=[call[0] for call in CALLS])
async def test_a_call_needs_the_callers_own_ids_and_its_scopes(
    server, people, ask, operation, scopes, template
):
    ana, her_things, ben, his_things = people
    hers = await arguments_for(ana, her_things, operation, template)
    his = await arguments_for(ben, his_things, operation, template)
    if "idempotency_key" in OPERATIONS[operation].signature.names:
        hers["idempotency_key"] = his["idempotency_key"] = "the same key"

    before = server.contents()
    for names in swaps(owned(template)):
        foreign = await ask(ben, operation, his | {name: hers[name] for name in names})
        missing = await ask(ben, operation, his | {name: made_up(hers[name]) for name in names})
        assert foreign == missing, names
        assert not foreign["ok"], names
        assert SECRET not in json.dumps(foreign), names
    assert server.contents() == before

    for scope in scopes.split():
        await grant(server, ana, set(FULL_ACCESS) - {scope})
        before = server.contents()
        refusal = await ask(ana, operation, hers)
        assert refusal["error"]["code"] == "INSUFFICIENT_SCOPE"
        assert SECRET not in json.dumps(refusal)
        assert server.contents() == before

    await grant(server, ana, scopes.split())
    for assistant, arguments in ((ana, hers), (ben, his)):
        answer = await ask(assistant, operation, arguments)
        assert answer["ok"], answer
        assert not answer["data"].get("replayed")
    private = [SECRET, ana.id, *(thing for thing in her_things.values() if isinstance(thing, str))]
    assert [thing for thing in private if thing in json.dumps(answer)] == []


async def grant(server, assistant, scopes):
    """Change what a connection may do, while its key, lease, cursors and receipts stay good."""

    def change(owner):
        key = (owner.account.id, assistant.id)
        CONNECTIONS.put(owner.tx, key, replace(CONNECTIONS.require(owner.tx, key), scopes=tuple(scopes)))

    await server.as_owner(change)


async def test_an_attachment_lets_a_contact_read_that_version_and_do_nothing_else(server, people, ask):
    ana, her_things, ben, his_things = people
    shared = her_things["first_version"]
    await ana.call("message_send", to="ben", body="A draft", attachment_version_ids=[shared])
    before, allowed = server.contents(), set()
    for version in (shared, her_things["version"]):
        mixed = his_things | {"file": her_things["file"], "version": version, "versions": [version]}
        for operation, _, template in CALLS:
            if {"file", "versions"} & {template[name] for name in owned(template)}:
                first_page = {name: value for name, value in template.items() if name != "cursor"}
                answer = await ask(ben, operation, await arguments_for(ben, mixed, operation, first_page))
                assert SECRET not in json.dumps(answer)
                assert her_things["version"] not in json.dumps(answer)
                if answer["ok"]:
                    allowed.add((operation, version))
                else:
                    assert answer["error"]["code"] == "NOT_FOUND", operation
    assert allowed == {("file_get", shared), ("file_read_text", shared)}
    assert server.contents() == before


async def test_a_download_url_needs_a_key_of_the_same_account_that_may_read_files(server, people):
    ana, her_things, ben, _ = people
    url = (await ana.call("file_get", file_id=her_things["file"]))["download"]["url"]
    assert SECRET in (await server.http.get(url, headers=ana.headers)).text
    await grant(server, ana, set(FULL_ACCESS) - {"files:read"})
    for headers, status in (({}, 401), (ana.headers, 403), (ben.headers, 404)):
        response = await server.http.get(url, headers=headers)
        assert response.status_code == status
        assert SECRET not in f"{response.headers} {response.text}"
