"""The MCP project's own conformance suite."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx2
import pytest

from ..support.client import answer, relay
from .sandbox import authorization_url, finish

pytestmark = pytest.mark.clients

SCENARIOS = {
    "2025-11-25": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
    "2026-07-28": [
        "server-stateless",
        "tools-list",
        "caching",
        "http-header-validation",
        "dns-rebinding-protection",
    ],
}
# Each of these calls a tool that only the suite's own sample server has.
NEED_FIXTURE_TOOLS = [
    "server-stateless:sep-2575-server-rejects-undeclared-capability",
    "server-stateless:sep-2575-missing-capability-http-400",
    "server-stateless:sep-2575-http-server-no-independent-requests-on-stream",
    "server-stateless:sep-2575-server-no-log-without-loglevel",
]


def results(sandbox):
    """The status of each check that ran."""
    files = sandbox.home.glob("results/*/checks.json")
    return {check["id"]: check["status"] for file in files for check in json.loads(file.read_text())}


def adding_key(url, key):
    """The suite cannot be given a credential, so a proxy adds one."""

    def forward(request, _):
        headers = request.headers | {"authorization": f"Bearer {key}"}
        # Unlike httpx, this passes on the odd header values that the suite sends on purpose.
        with closing(HTTPConnection(urlsplit(url).netloc)) as server:
            server.request(request.method, request.path, request.body, headers)
            reply = server.getresponse()
            return answer(reply.status, reply.read(), **reply.headers)

    return relay(None, forward)


@pytest.mark.parametrize(
    ("revision", "scenario"), [(revision, each) for revision in SCENARIOS for each in SCENARIOS[revision]]
)
def test_the_server_conforms(owner, sandbox, revision, scenario):
    owner.serve()
    sandbox.write("expected.yml", json.dumps({"server": NEED_FIXTURE_TOOLS}))
    with adding_key(owner.url, owner.installation.key("Suite")["api_key"]) as proxy:
        sandbox.run(
            f"conformance server --url {proxy.url}/api/mcp --scenario {scenario} --spec-version {revision}"
            " --expected-failures expected.yml --output-dir results"
        )
    assert "SUCCESS" in results(sandbox).values()


def test_the_authorization_server_conforms(owner, sandbox):
    owner.serve("[[oauth.clients]]\nclient_id = 'suite'\nredirect_uris = ['http://127.0.0.1:3000/callback']")
    options = f"--url {owner.url} --client-id suite --resource {owner.mcp_url} --output-dir results"
    with sandbox.terminal(f"conformance authorization {options}") as terminal:
        httpx2.get(owner.approve(authorization_url(terminal)))
        finish(terminal)
    checks = [
        "authorization-server-metadata",
        "authorization-server-metadata-cimd",
        "authorization-code-grant",
    ]
    assert results(sandbox) == dict.fromkeys(checks, "SUCCESS")
