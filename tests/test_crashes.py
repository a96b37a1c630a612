"""A real server, killed while sixteen clients write, or out of disk."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Semaphore

import httpx2
import pytest

from .support.server import NO_CERTIFICATES

WRITERS = 16
WRITES = [
    ("/direct/messages", lambda text: {"to": "@inbox", "body": text}),
    ("/memories", lambda text: {"content": text}),
    ("/files/text", lambda text: {"name": text, "text": text}),
]


def client_for(server, key):
    headers = {"authorization": f"Bearer {key['api_key']}"}
    return httpx2.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=60, verify=NO_CERTIFICATES)


def write(client, text, number):
    path, arguments = WRITES[number % len(WRITES)]
    response = client.post(path, json=arguments(text) | {"idempotency_key": text})
    assert response.status_code == 200, response.text


def write_until_killed(client, name, progress):
    """Returns every text that it tried. All but the last were answered."""
    tried = []
    with client:
        for number in count():
            tried.append(f"{name} write {number}")
            try:
                write(client, tried[-1], number)
            except httpx2.TransportError:
                return tried
            finally:
                progress.release()
    return None


def everything(client, path, items, field):
    cursor = ""
    while cursor is not None:
        page = client.get(path, params={"limit": 100, "cursor": cursor}).json()["data"]
        yield from (item[field] for item in page[items])
        cursor = page["next_cursor"]


def test_a_kill_loses_no_answered_write_and_doubles_none(installation):
    chance, expected = random.Random(9), []
    installation.environment["RYVNA_RATE_LIMIT"] = "0"
    installation.account()
    writer, reader = installation.key("Writer"), installation.key("Reader", "--alias", "inbox")
    server = installation.serve()
    for turn in range(3):
        progress = Semaphore(0)
        with ThreadPoolExecutor(WRITERS) as pool:
            runs = [
                pool.submit(
                    write_until_killed, client_for(server, writer), f"turn {turn} writer {each}", progress
                )
                for each in range(WRITERS)
            ]
            try:
                installation.key("Made under load")
                for _ in range(chance.randint(100, 600)):
                    assert progress.acquire(timeout=30)
            finally:
                server.kill()
                server.wait()
        server = installation.serve()
        with client_for(server, writer) as client:
            for tried in (run.result() for run in runs):
                write(client, tried[-1], len(tried) - 1)
                expected += tried

    with client_for(server, reader) as client:
        found = [
            *everything(client, "/direct/inbox", "messages", "body"),
            *everything(client, "/memories", "results", "excerpt"),
            *everything(client, "/files", "files", "name"),
        ]
    assert sorted(found) == sorted(expected)


@pytest.fixture
def small_disk(installation):
    installation.folder.mkdir()
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", installation.folder], check=False
    )
    if mount.returncode:
        pytest.skip("Mounting a small disk needs root.")
    yield
    subprocess.run(["umount", "--lazy", installation.folder], check=True)


def test_a_full_disk_is_named_and_the_server_still_starts_and_reads(small_disk, installation):
    installation.account()
    key, server = installation.key("Writer"), installation.serve()
    with client_for(server, key) as client:
        responses = [
            client.post("/files/text", json={"name": str(n), "text": "a" * 60_000}) for n in range(150)
        ]
    assert {response.status_code for response in responses} == {200, 507}
    server.kill()
    server.wait()
    (installation.folder / "server.url").unlink()
    with suppress(OSError):
        (installation.folder / "filler").write_bytes(bytes(2**20))
    with client_for(installation.serve(), key) as client:
        saved = sum(response.status_code == 200 for response in responses)
        assert len(list(everything(client, "/files", "files", "name"))) == saved
