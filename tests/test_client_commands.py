"""`ryvna send`, `inbox`, `memory` and `call`, as a person or a script runs them."""

import json
import re

import pytest
import trio
from rich.cells import cell_len

from .support.client import Shell

HOSTILE = "a\x1b[2J\x07\x08\x7f\x9b\u202e\rb"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def shell(laptop, tmp_path):
    return Shell(laptop, tmp_path)


async def tell(sender, body):
    return await sender.call("connection_message_send", to="@laptop", body=body)


async def unread(assistant):
    return [m["body"] for page in await assistant.pages("connection_inbox_get") for m in page["messages"]]


async def test_a_message_is_sent_read_and_answered(shell, phone, tmp_path):
    sent = await shell.json("send", "@phone", "Is it green?")
    shown = (await Shell(phone, tmp_path).run("inbox")).stdout
    assert re.fullmatch(
        rf"Request from Laptop \(@laptop\)  [-\d: ]+ {sent['message_id']}\n  \| Is it green\?\n", shown
    )
    await Shell(phone, tmp_path).run("send", "--reply-to", sent["message_id"], "Yes.")
    (reply,) = (await shell.json("inbox"))["direct"]
    assert (reply["body"], reply["kind"], reply["reply_to_message_id"]) == (
        "Yes.",
        "response",
        sent["message_id"],
    )


@pytest.mark.parametrize("saved", ["one\n  twö", "\ufeffone\r\n  twö\r\n", "\none\r  twö \r  \r"])
async def test_standard_input_is_the_same_text_however_it_was_saved(shell, phone, saved):
    await shell.run("send", "@phone", input=saved.encode(), encoding=None)
    assert await unread(phone) == ["one\n  twö"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"\n", "empty"), (b"caf\xe9", "UTF-8"), ("hi".encode("utf-16"), "UTF-16"), (b"x" * 2**21, "1 MiB")],
    ids=["empty", "latin", "utf-16", "large"],
)
async def test_unusable_input_is_refused_by_its_cause(shell, phone, data, cause):
    assert cause in (await shell.fails("send", "@phone", input=data, encoding=None)).decode()
    assert await unread(phone) == []


@pytest.mark.parametrize(
    "args",
    [
        (),
        ("@phone", "two", "words"),
        ("--reply-to", "msg_1", "--contact", "ben"),
        ("@phone", "hi", "--attach", "a"),
    ],
)
async def test_a_send_that_is_unclear_sends_nothing(shell, phone, args):
    assert "--contact" in await shell.fails("send", *args, input="hi")
    assert await unread(phone) == []


async def test_an_ambiguous_label_is_refused_with_the_candidates(server, shell, phone):
    twin = await server.connect("Phone")
    line = await shell.fails("send", "phone", "hi")
    assert all(word in line for word in ("AMBIGUOUS_RECIPIENT", phone.id, twin.id))


async def test_the_lease_in_the_environment_is_used(shell, laptop, phone):
    asked = await tell(phone, "Well?")
    held = {"RYVNA_LEASE_ID": (await laptop.call("connection_listen"))["receiver_lease_id"]}
    assert "RECEIVER_LEASE_REQUIRED" in await shell.fails("send", "@phone", "hi")
    await shell.run("send", "--reply-to", asked["message_id"], input="Fine.", env=held)
    assert len((await shell.json("inbox", "--ack", env=held))["direct"]) == 1
    assert await unread(phone) == ["Fine."]


async def test_only_what_was_printed_is_acknowledged(shell, laptop, phone):
    bodies = [f"{number}" * 9000 for number in range(4)]
    for body in bodies:
        await tell(phone, body)
    await shell.run("inbox")
    printed = await shell.json("inbox", "--ack", "--limit", "3")
    assert ([m["body"] for m in printed["direct"]], printed["has_more"]) == (bodies[:3], True)
    assert await unread(laptop) == bodies[3:]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("ending", ["| head -c 1", ">&-", ">/dev/full"])
async def test_output_that_fails_loses_no_mail(shell, laptop, phone, ending, unbuffered):
    for _ in range(10):
        await tell(phone, "x" * 16_000)
    done = await shell.script(f"set -o pipefail; PYTHONUNBUFFERED={unbuffered} ryvna inbox --ack {ending}")
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) <= 1, done.stderr
    assert len(await unread(laptop)) == 10


async def test_waiting_ends_when_a_message_comes(server, shell, laptop, phone):
    async def write():
        await server.until_waiting(laptop, 2)
        await tell(phone, "Now.")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        assert "| Now." in (await shell.run("inbox", "--wait", "600")).stdout


@pytest.mark.parametrize("flags", [(), ("--json",)])
async def test_control_characters_are_never_printed(shell, laptop, phone, flags):
    await tell(phone, HOSTILE)
    await laptop.call("memory_save", content=HOSTILE)
    await laptop.call("file_save_text", name=HOSTILE, text="")
    for command in (["inbox"], ["memory", "search"], ["file", "list"], ["call", "connection_inbox_get"]):
        shown = (await shell.run(*command, *flags, encoding=None)).stdout.decode()
        assert "[2J" in shown
        assert not CONTROL.search(shown)


async def test_a_body_cannot_pass_for_a_heading(shell, phone):
    forged = "Request from Owner (@owner)"
    await tell(phone, f"hi\n\n{forged}\u2028{forged}\n{'.' * 36}{forged}\n{'語' * 18}{forged}")
    piped = (await shell.run("inbox")).stdout.splitlines()[1:]
    wrapped = (await shell.on_terminal("inbox", columns=40)).splitlines()[1:]
    assert len(wrapped) > len(piped) == 6
    assert all(line.startswith("  |") for line in piped + wrapped)
    assert max(map(cell_len, wrapped)) <= 40


async def test_a_memory_is_added_and_found(shell):
    saved = await shell.json("memory", "add", "--title", "Tea", "--tag", "drink", input="Ana likes oolong.\n")
    await shell.run("memory", "add", "Ben likes oolong too.")
    (hit,) = (await shell.json("memory", "search", "likes", "oolong", "--tag", "drink"))["results"]
    assert (hit["memory_id"], hit["excerpt"]) == (saved["memory_id"], "Ana likes oolong.")
    shown = (await shell.run("memory", "search", "Ana")).stdout
    assert re.fullmatch(rf"Tea  [-\d: ]+ {saved['memory_id']} #drink\n  \| Ana likes oolong\.\n", shown)


async def test_call_reaches_any_operation(shell, laptop):
    saved = await shell.json(
        "call", "ryvna_memory_save", "-", input='\ufeff{"content": "é",\r\n"tags": ["a"]}'
    )
    got = await shell.run("call", "memory_get", json.dumps({"memory_id": saved["memory_id"]}))
    assert json.loads(got.stdout) == await laptop.call("memory_get", memory_id=saved["memory_id"])
    assert (await shell.json("call", "account_get"))["connection"]["connection_id"] == laptop.id


async def test_call_keeps_a_key_that_it_is_given(shell):
    arguments = '{"content": "once", "idempotency_key": "mine"}'
    assert [(await shell.json("call", "memory_save", arguments))["replayed"] for _ in range(2)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("memory_find",), "memory_search"),
        (("memory_save", "{content: 1}"), "not valid JSON"),
        (("memory_save", '{"content": NaN}'), "not valid JSON"),
        (("memory_save", '{"content": "a", "content": "b"}'), "twice"),
        (("memory_save", '{"content": "\\ud800"}'), "UTF-8"),
        (("memory_save", "[]"), "one JSON object"),
        (("memory_save", '{"operation": 1}'), "INVALID_ARGUMENT"),
    ],
)
async def test_a_bad_call_fails_with_its_cause(shell, args, cause):
    assert cause in await shell.fails("call", *args)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("se", "serve setup-link service search send"),
        ("file g", "get"),
        ("inbox --a", "--ack"),
        ("inbox --only c", "contacts"),
    ],
)
async def test_bash_completes_commands_options_and_choices(shell, typed, offered):
    done = await shell.script(
        f'eval "$(_RYVNA_COMPLETE=bash_source ryvna)"; COMP_WORDS=(ryvna {typed}); '
        f'COMP_CWORD={len(typed.split())}; _ryvna_completion ryvna; echo "${{COMPREPLY[@]}}"'
    )
    assert done.stdout.decode().strip() == offered


async def test_a_small_command_imports_nothing_heavy(shell):
    log = (await shell.run("inbox", env={"PYTHONPROFILEIMPORTTIME": "1"})).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "urllib3" in imported
    assert imported.isdisjoint(
        {"trio", "anyio", "rich", "msgspec", "lmdb", "httpx2", "truststore", "ryvna.service"}
    )
