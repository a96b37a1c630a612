"""`ryvna inbox --watch`, as a subprocess that runs real commands."""

import os
import shlex
import signal
from contextlib import asynccontextmanager

import pytest

from ryvna.core.identity import connections

from .support.channel import started
from .support.client import Shell
from .support.process import RYVNA

# A command shares the watcher's output, so `cat` shows the test what it was given.
SHOW = "tee message"
AT_GATE = "read go < gate"
REPLY = rf"""{shlex.quote(RYVNA)} send --reply-to "$(cut -d'"' -f4 message)" Pong > /dev/null"""


@pytest.fixture
def watch(laptop, tmp_path):
    """Starts a watcher with the laptop's key. Its own URL is not in the environment."""

    @asynccontextmanager
    async def watching(*options):
        arguments = ["inbox", "--watch", "--url", laptop.server.url, *options]
        environment = os.environ | {"RYVNA_API_KEY": laptop.key}
        async with started(*arguments, env=environment, cwd=tmp_path) as watcher:
            yield watcher

    return watching


@pytest.fixture
def open_gate(tmp_path):
    """Lets one command past `AT_GATE`."""
    os.mkfifo(tmp_path / "gate")
    with (tmp_path / "gate").open("r+b", buffering=0) as gate:
        yield lambda: gate.write(b"\n")


async def ping(sender, body="Ping"):
    return (await sender.call("connection_message_send", to="@laptop", body=body))["message_id"]


async def bodies(assistant):
    return [message["body"] for message in (await assistant.call("connection_inbox_get"))["messages"]]


async def stop_when_idle(watcher, assistant):
    await assistant.server.until_waiting(assistant)
    watcher.process.terminate()
    assert (await watcher.ended())[0] == 0
    assert await watcher.process.stdout.receive_some() == b""


async def test_each_message_is_given_in_turn_as_json_and_never_to_the_shell(laptop, phone, watch, tmp_path):
    text = "'\"; touch made; $(touch made) `touch made`\n茶"
    sent = [await ping(phone, text), await ping(phone, "Second")]
    async with watch("--exec", 'cat; echo "$# $*" >> seen; env >> seen') as watcher:
        first, second = await watcher.read(), await watcher.read()
        await stop_when_idle(watcher, laptop)
    assert [first["message_id"], second["message_id"]] == sent
    assert (first["body"], first["from"]["alias"], first["response_policy"]["mode"]) == (text, "phone", "ask")
    seen = (tmp_path / "seen").read_text()
    assert seen.startswith("0 \n")
    assert "touch made" not in seen
    assert not (tmp_path / "made").exists()
    assert await bodies(laptop) == []


async def test_a_command_replies_under_the_lease_that_shuts_others_out(server, laptop, phone, watch):
    async with watch("--exec", f"{SHOW}; {REPLY}") as watcher:
        await server.until_waiting(laptop)
        await laptop.refused("RECEIVER_LEASE_REQUIRED", "connection_inbox_get")
        sent = await ping(phone)
        await watcher.read()
        await stop_when_idle(watcher, laptop)
    (reply,) = (await phone.call("connection_inbox_get"))["messages"]
    assert (reply["body"], reply["reply_to_message_id"]) == ("Pong", sent)
    assert await bodies(laptop) == []


async def test_three_failures_stop_it_and_leave_the_mail(laptop, phone, watch):
    sent = await ping(phone)
    await ping(phone, "Second")
    async with watch("--exec", "cat; exit 7") as watcher:
        assert [(await watcher.read())["message_id"] for _ in range(3)] == [sent] * 3
        status, errors = await watcher.ended()
        assert await watcher.process.stdout.receive_some() == b""
    assert status == 1
    assert f"failed 3 times on {sent}, last with status 7" in errors
    assert await bodies(laptop) == ["Ping", "Second"]


async def test_a_command_that_replies_and_then_fails_is_not_run_again(laptop, phone, watch):
    await ping(phone)
    async with watch("--exec", f"{SHOW}; {REPLY}; exit 1") as watcher:
        await watcher.read()
        await stop_when_idle(watcher, laptop)
    assert (await bodies(laptop), await bodies(phone)) == ([], ["Pong"])


async def test_a_lease_that_ends_under_a_command_is_not_its_failure(server, laptop, phone, watch, open_gate):
    async def lapse():
        server.jump(seconds=61)

    await ping(phone)
    async with watch("--exec", f"{SHOW}; {AT_GATE}; {REPLY}") as watcher:
        for end_lease in (server.restart, lapse, server.restart):
            await watcher.read()
            await end_lease()
            open_gate()
        await watcher.read()
        open_gate()
        await stop_when_idle(watcher, laptop)
    assert (await bodies(laptop), await bodies(phone)) == ([], ["Pong"])


async def test_success_while_the_server_is_down_is_acknowledged_later(
    server, laptop, phone, watch, open_gate
):
    await ping(phone)
    async with watch("--exec", f"cat; {AT_GATE}") as watcher:
        await watcher.read()
        await server.stop()
        open_gate()
        assert b"Trying again" in await watcher.process.stderr.receive_some()
        await server.start()
        await stop_when_idle(watcher, laptop)
    assert await bodies(laptop) == []


async def test_a_killed_watchers_command_cannot_reply_beside_its_successors(laptop, phone, watch, open_gate):
    await ping(phone)
    async with watch("--exec", f"{SHOW}; {AT_GATE}; {REPLY}") as killed:
        await killed.read()
        await killed.kill()
        async with watch("--exec", f"{SHOW}; {REPLY}") as successor:
            await successor.read()
            open_gate()
            assert "RECEIVER_LEASE_EXPIRED" in (await killed.ended())[1]
            await stop_when_idle(successor, laptop)
    assert (await bodies(laptop), await bodies(phone)) == ([], ["Pong"])


async def test_a_watcher_killed_after_the_reply_does_not_send_it_again(laptop, phone, watch):
    await ping(phone)
    async with watch("--exec", f"{SHOW}; {REPLY}; kill -9 $PPID") as killed:
        assert (await killed.ended())[0] == -signal.SIGKILL
    async with watch("--exec", f"{SHOW}; {REPLY}") as successor:
        await stop_when_idle(successor, laptop)
    assert (await bodies(laptop), await bodies(phone)) == ([], ["Pong"])


async def test_sigterm_ends_even_a_stubborn_command_and_releases_the_lease(laptop, phone, watch, open_gate):
    await ping(phone)
    async with watch("--exec", f"(trap '' TERM; cat; {AT_GATE}); true") as watcher:
        await watcher.read()
        watcher.process.terminate()
        assert await watcher.ended() == (0, "")  # Standard error ends only once no process holds it.
    assert await bodies(laptop) == ["Ping"]


@pytest.mark.parametrize(("options", "left"), [([], ["Ping"]), (["--ack"], [])])
async def test_without_a_command_it_prints_and_acknowledges_only_if_told(laptop, phone, watch, options, left):
    await ping(phone)
    async with watch("--json", *options) as watcher:
        assert (await watcher.read())["body"] == "Ping"
        await stop_when_idle(watcher, laptop)
    assert await bodies(laptop) == left


async def test_a_second_watcher_is_refused_and_revoking_stops_the_first(server, laptop, watch):
    async with watch() as first:
        await server.until_waiting(laptop)
        async with watch() as second:
            assert "Another `ryvna inbox --watch` is running" in (await second.ended())[1]
        await server.as_owner(connections.revoke, laptop.id)
        status, errors = await first.ended()
    assert (status, "CONNECTION_REVOKED" in errors) == (1, True)


async def test_options_that_make_no_sense_are_refused(laptop, tmp_path):
    shell = Shell(laptop, tmp_path)
    assert "needs --watch" in await shell.fails("inbox", "--exec", "true")
    assert "and a command" in await shell.fails("inbox", "--watch", "--exec", " ")
    assert "direct messages" in await shell.fails("inbox", "--watch", "--only", "contacts")
