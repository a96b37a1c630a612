"""Clients exit with 0 even when no call was made, so each test looks at what the server stored."""

import re
import socket

import httpx2
import msgspec
import pytest
import trio

from ryvna.service.outbound import Outbound

from .assistants import ClaudeCode, Codex, GeminiCli
from .models import scripted_model

pytestmark = pytest.mark.clients


@pytest.fixture(params=[ClaudeCode, Codex, GeminiCli])
def client(request, sandbox):
    with scripted_model() as model:
        yield request.param(sandbox, model.url)


def only(*clients):
    return pytest.mark.parametrize("client", clients, indirect=True)


def assert_works(owner, client):
    client.work()
    (connection,) = owner.connections()
    assert owner.memories() == [(f"I am {connection}", connection)]


def test_it_works_with_a_key_that_it_never_writes_down(owner, sandbox, client):
    owner.serve()
    key = sandbox.environment["RYVNA_API_KEY"] = owner.installation.key("Laptop")["api_key"]
    client.add_with_key(owner.mcp_url)
    assert_works(owner, client)
    assert not [
        file for file in sandbox.home.rglob("*") if file.is_file() and key.encode() in file.read_bytes()
    ]


@only(ClaudeCode)
def test_the_command_printed_with_a_key_works(owner, sandbox, client):
    owner.serve()
    printed = owner.installation.run("key", "create", "ana", "--label", "Laptop").stdout
    sandbox.environment["RYVNA_API_KEY"] = re.search(r"Key +(\S+)", printed)[1]
    sandbox.run(re.search(r"claude mcp add (\\\n|.)+", printed)[0])
    assert_works(owner, client)


def test_it_registers_and_signs_in_given_only_the_url(owner, client):
    owner.serve("oauth_client_documents = false")
    client.sign_in(owner.mcp_url, owner.approve)
    assert_works(owner, client)


@only(GeminiCli)
def test_it_registers_even_when_documents_are_offered(owner, client):
    owner.serve()
    client.sign_in(owner.mcp_url, owner.approve)
    assert_works(owner, client)


def test_it_signs_in_as_a_preregistered_client(owner, client):
    owner.serve(f"[[oauth.clients]]\nclient_id = 'mine'\nredirect_uris = ['{client.redirect_uri}']")
    client.sign_in(owner.mcp_url, owner.approve, client_id="mine")
    assert owner.asked["client_id"] == "mine"
    assert_works(owner, client)


@only(ClaudeCode, Codex)
async def test_it_signs_in_by_a_metadata_document(owner, server, client):
    """The document is a stand-in for its maker's, which cannot be fetched here."""

    async def resolve(name):
        return ["93.184.216.34"]  # Any public address passes the guard; nothing connects to it.

    def document(request):
        described = {"client_name": "Stand-in", "redirect_uris": [client.redirect_uri]}
        return httpx2.Response(200, json=described | {"client_id": owner.asked["client_id"]})

    server.service.outbound = Outbound(server.settings, resolve, httpx2.MockTransport(document))
    owner.url = server.url
    await trio.to_thread.run_sync(client.sign_in, owner.mcp_url, owner.approve)
    assert owner.asked["client_id"].startswith("https://")
    await trio.to_thread.run_sync(assert_works, owner, client)


@only(ClaudeCode, Codex)
async def test_a_server_without_internet_gives_advice_that_works(owner, server, client):
    async def resolve(name):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    server.service.outbound = Outbound(server.settings, resolve, httpx2.MockTransport(pytest.fail))
    owner.url = server.url
    with pytest.raises(httpx2.HTTPStatusError) as refusal:
        await trio.to_thread.run_sync(client.sign_in, owner.mcp_url, owner.approve)
    assert "RYVNA_OAUTH_CLIENT_DOCUMENTS=off" in refusal.value.response.text

    server.settings = msgspec.structs.replace(server.settings, oauth_client_documents=False)
    await server.restart()
    if isinstance(client, ClaudeCode):  # It remembers the id that it tried.
        with pytest.raises(httpx2.HTTPStatusError) as refusal:
            await trio.to_thread.run_sync(client.log_in, owner.approve)
        assert "claude mcp logout ryvna" in refusal.value.response.text
        await trio.to_thread.run_sync(client.sandbox.run, "claude mcp logout ryvna")
    await trio.to_thread.run_sync(client.log_in, owner.approve)
    await trio.to_thread.run_sync(assert_works, owner, client)
