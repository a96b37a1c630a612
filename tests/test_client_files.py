"""`ryvna file`, and mail between people."""

import hashlib
import json
import random
import subprocess
import threading
import tracemalloc
from functools import partial

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from ryvna.client import files, transfers
from ryvna.client.calls import Client
from ryvna.client.errors import ClientError
from ryvna.filenames import local_name

from .support.client import Shell, answer, relay
from .support.process import RYVNA, Installation

DATA = random.Random(1).randbytes(700_000)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(DATA)
    (tmp_path / "here").mkdir()
    return tmp_path / "here"


@pytest.fixture
def shell(laptop, home):
    return Shell(laptop, home)


@pytest.fixture
async def stored(shell):
    return await shell.json("file", "put", "../photo.jpg")


@pytest.fixture
async def ben(server, laptop, stranger, home):
    """The shell of a contact."""
    await trio.to_thread.run_sync(Installation(server.folder).run, "contact", "add", "ana", "ben")
    return Shell(stranger, home)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


async def test_a_file_comes_back_by_name_or_id_with_no_noise(shell, stored, home):
    assert stored["sha256"] == hashlib.sha256(DATA).hexdigest()
    assert (await shell.run("file", "get", "photo.jpg")).stderr == ""
    assert (await shell.json("file", "get", stored["file_id"], "-o", "copy"))["path"] == "copy"
    assert contents(home) == {"photo.jpg": DATA, "copy": DATA}
    assert "683.6 KiB  photo.jpg" in (await shell.run("file", "list")).stdout
    assert "No stored file is named 'photo'" in await shell.fails("file", "get", "photo")


@pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "binary"])
async def test_pipes_carry_files_both_ways(shell, data):
    await shell.run("file", "put", "-", "--name", "fil_piped", input=data, encoding=None)
    assert (await shell.run("file", "get", "fil_piped", "-o", "-", encoding=None)).stdout == data


async def test_a_version_is_added_only_when_asked(shell, stored):
    put = ("file", "put", "-", "--name", "photo.jpg")
    assert "--new-version" in await shell.fails(*put, input="two")
    assert (await shell.json(*put, "--new-version", input="two"))["file_id"] == stored["file_id"]
    get = partial(shell.run, "file", "get", "photo.jpg", "-o", "-", encoding=None)
    assert ((await get()).stdout, (await get("--version", stored["version_id"])).stdout) == (b"two", DATA)


async def test_a_name_in_another_encoding_is_what_is_blamed(shell, home):
    (home / "caf\udce9").write_bytes(DATA)
    assert "name is not valid UTF-8" in await shell.fails("file", "put", "caf\udce9")
    assert (await shell.json("file", "put", "caf\udce9", "--name", "café"))["size"] == len(DATA)


async def test_a_huge_file_is_refused_before_it_is_read(shell, home):
    with (home / "huge").open("wb") as sparse:
        sparse.truncate(2**40)
    assert "TOO_LARGE" in await shell.fails("file", "put", "huge")


async def test_nothing_is_overwritten_unasked(shell, stored, home):
    (home / "photo.jpg").write_bytes(b"mine")
    (home / "photo.jpg").chmod(0o600)
    assert "--force" in await shell.fails("file", "get", "photo.jpg")
    assert contents(home) == {"photo.jpg": b"mine"}
    await shell.run("file", "get", "photo.jpg", "--force")
    assert contents(home) == {"photo.jpg": DATA}
    assert (home / "photo.jpg").stat().st_mode & 0o777 == 0o600


def test_a_name_taken_during_the_transfer_is_not_overwritten(home):
    with pytest.raises(ClientError, match="exists"), transfers.new_file(home / "a", overwrite=False):
        (home / "a").write_bytes(b"mine")
    assert contents(home) == {"a": b"mine"}


@pytest.mark.parametrize(
    ("name", "local"),
    [
        ("../up", "_.._up"),
        ("/a\\b\n", "_a_b_"),
        ("..", "_"),
        (".bashrc", "_.bashrc"),
        ("NUL.txt", "_NUL.txt"),
        ("😀" * 200 + ".txt", "😀" * 62 + ".txt"),
    ],
)
async def test_a_stored_name_never_chooses_the_path(shell, laptop, home, name, local):
    await laptop.call("file_save_text", name=name, text="hi")
    await shell.run("file", "get", name)
    assert contents(home) == {local: b"hi"}


@given(st.text(min_size=1, max_size=255) | st.text("./\\ -a😀", min_size=1, max_size=255))
def test_every_name_becomes_one_plain_name(name):
    local = local_name(name)
    assert 0 < len(local.encode()) <= 255
    assert local[0] not in ".-"
    assert not set(local) & set("/\\:\0\n\x1b")


@pytest.mark.parametrize("flags", [(), ("-o", "-")])
async def test_altered_bytes_are_not_kept(server, laptop, stored, home, flags):
    def meddle(request, forward):
        return answer(200, DATA[::-1]) if request.method == "GET" else forward()

    with relay(server.port, meddle) as network:
        done = await Shell(laptop, home, network.url).run("file", "get", "photo.jpg", *flags, check=False)
    assert (done.returncode, done.stdout, contents(home)) == (1, "", {})
    assert "SHA-256" in done.stderr


@pytest.mark.parametrize("ranges", [True, False])
async def test_a_cut_download_goes_on(server, laptop, stored, home, ranges):
    cuts = [300_000]

    def meddle(request, forward):
        if not ranges:
            request.headers.pop("range", None)
        reply = forward()
        if request.method == "GET" and cuts:
            reply.body = reply.body[: cuts.pop()]
        return reply

    with relay(server.port, meddle) as network:
        await Shell(laptop, home, network.url).run("file", "get", "photo.jpg")
    assert contents(home) == {"photo.jpg": DATA}
    assert ("range" in network.requests[-1].headers) == ranges


async def test_a_download_that_is_stopped_leaves_nothing(server, laptop, stored, home):
    asked, stopped = threading.Event(), threading.Event()

    def meddle(request, forward):
        if request.method != "GET":
            return forward()
        asked.set()
        stopped.wait(30)
        return None

    with relay(server.port, meddle) as network:
        environment = Shell(laptop, home, network.url).environment
        command = [RYVNA, "file", "get", "photo.jpg"]
        process = await trio.lowlevel.open_process(
            command, env=environment, cwd=home, stderr=subprocess.DEVNULL
        )
        await trio.to_thread.run_sync(asked.wait, 30)
        assert len(contents(home)) == 1
        process.terminate()
        await process.wait()
        stopped.set()
    assert contents(home) == {}


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.parametrize("step", [1, 2, 3], ids=["begin", "put", "complete"])
async def test_an_upload_survives_a_loss_at_any_step(server, laptop, home, step, arrives):
    def meddle(request, forward):
        if len(network.requests) != step:
            return forward()
        if arrives:
            forward()
        return None

    with relay(server.port, meddle) as network:
        await Shell(laptop, home, network.url).run("file", "put", "../photo.jpg")
    usage = (await laptop.call("account_get"))["usage"]
    assert (usage["file_bytes"], usage["reserved_bytes"]) == (len(DATA), 0)


async def test_links_to_another_origin_are_taken_to_the_configured_one(server, laptop, home):
    def meddle(request, forward):
        reply = forward()
        if request.method == "POST":
            assert json.loads(reply.body)
            return answer(200, reply.body.replace(network.url.encode(), elsewhere.url.encode()))
        return reply

    with relay(None, lambda *_: answer(200)) as elsewhere, relay(server.port, meddle) as network:
        shell = Shell(laptop, home, network.url)
        saved = await shell.json("file", "put", "../photo.jpg")
        described = await shell.json("call", "file_get", json.dumps({"file_id": saved["file_id"]}))
        assert described["download"]["url"].startswith(elsewhere.url)
        await shell.run("file", "get", "photo.jpg")
    assert (contents(home), elsewhere.requests) == ({"photo.jpg": DATA}, [])


async def test_a_terminal_shows_progress(shell):
    assert "683.6/683.6 KiB" in await shell.on_terminal("file", "put", "../photo.jpg")
    assert "683.6/683.6 KiB" in await shell.on_terminal("file", "get", "photo.jpg")
    assert "cannot go to a terminal" in await shell.on_terminal("file", "get", "photo.jpg", "-o", "-")


def test_transfers_take_constant_memory(installation, tmp_path):
    installation.account()
    client = Client(installation.serve().url, installation.key("Laptop")["api_key"])
    with (tmp_path / "large").open("w+b") as source, (tmp_path / "copy").open("wb") as sink:
        source.truncate(32 * 2**20)
        tracemalloc.start()
        try:
            transfers.upload(client, source, lambda *_: None, name="large")
            transfers.download(client, files.find(client, "large"), sink, lambda *_: None)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert sink.tell() == 32 * 2**20
    assert peak < 3 * 2**20


async def test_a_contact_gets_a_message_and_its_attachment(shell, stored, ben, home):
    await shell.run("send", "--contact", "ben", "--attach", "photo.jpg", "Look.")
    heading, body, attachment = (await ben.run("inbox", "--ack")).stdout.splitlines()
    assert (heading.split()[:2], body) == (["Contact", "ana"], "  | Look.")
    await ben.run("file", "get", *attachment.split()[1:4])
    await ben.run("file", "get", "photo.jpg", "-o", "by-name")
    assert contents(home) == {"photo.jpg": DATA, "by-name": DATA}
    assert [file["name"] for file in (await ben.json("file", "list", "--shared"))["files"]] == ["photo.jpg"]
    assert (await ben.run("inbox")).stdout == "No new messages.\n"


async def test_a_handle_and_a_label_are_never_confused(server, shell, ben, home):
    assert "NOT_FOUND" in await shell.fails("send", "ben", "Private.")
    namesake = Shell(await server.connect("ben"), home)
    await shell.run("send", "ben", "To the assistant.")
    await shell.run("send", "--contact", "ben", "To the person.")
    assert [m["body"] for m in (await namesake.json("inbox"))["direct"]] == ["To the assistant."]
    assert [m["body"] for m in (await ben.json("inbox"))["contacts"]] == ["To the person."]


async def test_waiting_ends_when_a_contact_writes(server, shell, laptop, ben):
    async def write():
        await server.until_waiting(laptop, 2)
        await ben.run("send", "--contact", "ana", "Now.")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        assert "| Now." in (await shell.run("inbox", "--wait", "600")).stdout
