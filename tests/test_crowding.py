"""A server with few descriptors goes on serving, however many sockets others hold open."""

import json
import resource
import socket
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from ryvna.service import seats

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")

FILES = 100
FORM = "Host: localhost\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 99\r\n"
HOLDS = {
    "silence": "",
    "half the headers": "GET /healthz HTTP/1.1\r\nHost: loc",
    "half a form": f"POST /login HTTP/1.1\r\n{FORM}\r\na=",
    "idle after a request": "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "half an account's call": f"POST /api/mcp HTTP/1.1\r\n{FORM}Authorization: Bearer KEY\r\n\r\n{{",
}


@pytest.fixture
def cramped(installation):
    for handle in ("ana", "bob"):
        installation.account(handle)
    server = installation.serve()
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (FILES, FILES))
    seats.raise_file_limit()  # The crowd is held in this process.
    with ExitStack() as server.sockets:
        yield server
    server.terminate()
    assert server.communicate(timeout=30)[1] == ""


def crowd(server, sent):
    for _ in range(3 * FILES):
        line = server.sockets.enter_context(
            socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 30)
        )
        line.sendall(sent.encode())


def ask(server, key, method, path, body=None, on=None):
    line = on or server.sockets.enter_context(
        closing(HTTPConnection(urlsplit(server.url).netloc, timeout=30))
    )
    line.request(method, f"/api/v1{path}", body and json.dumps(body), {"Authorization": f"Bearer {key}"})
    return line


def data(line):
    return json.load(line.getresponse())["data"]


def test_no_crowd_keeps_a_newcomer_out_or_cuts_another_accounts_call(installation, cramped):
    ana, bob = (
        installation.key("Laptop", "--alias", "laptop")["api_key"],
        installation.key("Hog", account="bob")["api_key"],
    )
    phone = installation.key("Phone")["api_key"]
    receiver = ask(cramped, ana, "GET", "/account")
    data(receiver)
    for name, sent in HOLDS.items():
        ask(cramped, ana, "GET", "/direct/inbox?wait_seconds=50", on=receiver)
        crowd(cramped, sent.replace("KEY", bob))
        data(ask(cramped, phone, "POST", "/direct/messages", {"to": "@laptop", "body": name}))
        page = data(receiver)
        assert [message["body"] for message in page["messages"]] == [name]
        data(ask(cramped, ana, "POST", "/direct/inbox/ack", {"receipt": page["receipt"]}, on=receiver))


def test_an_account_loses_its_idle_sockets_before_its_waiting_call(installation, cramped):
    ana, phone = (
        installation.key("Laptop", "--alias", "laptop")["api_key"],
        installation.key("Phone")["api_key"],
    )
    receiver = ask(cramped, ana, "GET", "/direct/inbox?wait_seconds=50")
    idle = []
    for _ in range(FILES):
        idle.append(ask(cramped, phone, "GET", "/account"))
        data(idle[-1])
    assert idle[0].sock.recv(1) == b""
    data(ask(cramped, phone, "POST", "/direct/messages", {"to": "@laptop", "body": "Hello"}, on=idle[-1]))
    assert data(receiver)["messages"][0]["body"] == "Hello"


def test_the_server_raises_its_soft_limit(installation):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    try:
        server = installation.serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE) == (min(hard, seats.MOST_FILES), hard)
