"""How the client finds its server, keeps its key to it, and rides out a bad network."""

import json
import socket
import ssl
from functools import partial

import pytest
import trio

from ryvna.client.access import LOCAL_SERVER, find_access, origin_of
from ryvna.client.calls import PAUSES_SECONDS, Client
from ryvna.client.errors import ClientError
from ryvna.service.settings import Settings

from .support.client import Shell, answer, relay
from .support.server import running_server


@pytest.mark.parametrize("path", ["", "/", "/api/mcp", "/api/mcp/\n"])
@pytest.mark.parametrize("origin", ["https://example.org", "http://[::1]:7986"])
def test_the_base_url_and_the_mcp_url_name_the_same_server(origin, path):
    assert origin_of(origin + path) == origin


@pytest.mark.parametrize(
    "url", ["example.org", "ftp://a", "http://", "http://a/b", "http://a:x", "http://me:secret@a"]
)
def test_another_url_is_refused_without_being_repeated(url):
    with pytest.raises(ClientError, match="must look like") as refusal:
        origin_of(url)
    assert "secret" not in str(refusal.value)


def test_the_flag_beats_the_variable_which_beats_the_local_server(monkeypatch):
    monkeypatch.setenv("RYVNA_API_KEY", "key\r\n")
    assert find_access() == (LOCAL_SERVER, "key") == (f"http://{Settings().host}:{Settings().port}", "key")
    monkeypatch.setenv("RYVNA_URL", "http://a")
    assert (find_access()[0], find_access("http://b")[0]) == ("http://a", "http://b")


@pytest.mark.parametrize(
    ("key", "cause"),
    [("", "Set RYVNA_API_KEY"), ("secret\nx", "Copy it again"), ("secret", "INVALID_CREDENTIAL")],
)
async def test_a_bad_key_fails_without_being_shown(laptop, tmp_path, key, cause):
    line = await Shell(laptop, tmp_path).fails("inbox", env={"RYVNA_API_KEY": key})
    assert cause in line
    assert "secret" not in line


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ClientError, match=f"Cannot reach {url}: Connection refused"):
            Client(url, "key", lambda seconds: None).call("account_get")


@pytest.mark.parametrize(
    "command", [("memory", "add", "once"), ("call", "memory_save", '{"content": "once"}')]
)
async def test_a_change_whose_answers_are_lost_happens_once(server, laptop, tmp_path, command):
    lost = [None, answer(502)]

    def meddle(request, forward):
        reply = forward()
        return lost.pop() if lost and request.method == "POST" else reply

    with relay(server.port, meddle) as network:
        assert (await Shell(laptop, tmp_path, network.url).json(*command))["replayed"]
    assert len((await laptop.call("memory_search"))["results"]) == 1


FULL = json.dumps({"ok": False, "error": {"code": "STORAGE_FULL", "message": "Full."}}).encode()


@pytest.mark.parametrize(
    ("reply", "pauses", "cause"),
    [
        (answer(429, retry_after="7"), [7] * len(PAUSES_SECONDS), "status 429"),
        (answer(503, retry_after="soon"), list(PAUSES_SECONDS), "status 503"),
        (None, list(PAUSES_SECONDS), "connection to .* failed: Remote end closed"),
        (answer(429, retry_after="3600"), [], "status 429"),
        (answer(507, FULL), [], "STORAGE_FULL"),
        (answer(404, b"<html>"), [], "Is it a Ryvna server"),
        (answer(200, b"<html>"), [], "does not answer as a Ryvna server"),
    ],
)
def test_only_what_may_pass_is_retried_and_not_for_ever(reply, pauses, cause):
    paused = []
    with relay(None, lambda *_: reply) as network, pytest.raises(ClientError, match=cause):
        Client(network.url, "key", paused.append).call("account_get")
    assert paused == pauses


async def test_a_rate_limit_is_waited_out(tmp_path):
    async with running_server(tmp_path / "data", rate_limit=1) as server:
        laptop, paused = await server.connect("Laptop"), []

        def pause(seconds):
            paused.append(seconds)
            trio.from_thread.run_sync(partial(server.jump, seconds=seconds))

        await laptop.call("account_get")
        saving = partial(Client(server.url, laptop.key, pause).change, "memory_save", content="Later.")
        assert (await trio.to_thread.run_sync(saving))["version"] == 1
        assert len(paused) == 1


async def test_a_redirect_is_named_and_not_followed(laptop, tmp_path):
    with (
        relay(None, lambda *_: answer(200)) as elsewhere,
        relay(None, lambda *_: answer(307, location=elsewhere.url)) as network,
    ):
        assert f"redirects to {elsewhere.url}" in await Shell(laptop, tmp_path, network.url).fails("inbox")
    assert elsewhere.requests == []


@pytest.mark.parametrize("trusted", [True, False])
async def test_https_needs_a_trusted_certificate(server, laptop, tmp_path, trusted):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    await trio.run_process([*making.split(), "-keyout", key, "-out", certificate], capture_stderr=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with relay(server.port, lambda _, forward: forward(), tls) as network:
        trust = {"SSL_CERT_FILE": str(certificate)} if trusted else {}
        done = await Shell(laptop, tmp_path, network.url).run("memory", "search", env=trust, check=False)
    assert (done.returncode == 0, "is not trusted" in done.stderr) == (trusted, not trusted), done.stderr
    assert len(network.requests) == trusted
