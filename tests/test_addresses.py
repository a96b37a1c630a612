"""Public and retired URLs, proxies, and HTTPS."""

import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import httpx2
import pytest
import trustme

from .support.assistant import MCP_HEADERS
from .support.ports import reserved_port
from .support.server import running_server

PUBLIC = "https://ryvna.example.org"
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


async def link_origin(assistant, **headers):
    headers = assistant.headers | {name.replace("_", "-"): value for name, value in headers.items()}
    begun = await assistant.server.http.post(
        "/api/v1/uploads", json={"name": "a", "size": 0}, headers=headers
    )
    return begun.json()["data"]["upload_url"].partition("/api/")[0]


async def test_links_follow_the_origin_that_was_used(tmp_path):
    async with running_server(tmp_path, public_url=PUBLIC) as server:
        laptop = await server.connect("Laptop")
        for host in ("ryvna.example.org", "127.0.0.1:7986", "localhost"):
            assert await link_origin(laptop, host=host) == PUBLIC
        assert await link_origin(laptop, host="192.0.2.7:7986") == "http://192.0.2.7:7986"
        for path in ("/api/mcp", "/api/mcp/"):
            challenge = (await server.http.get(path)).headers["www-authenticate"]
            metadata = re.search(f'resource_metadata="{PUBLIC}(.*?)"', challenge)[1]
            assert (await server.http.get(metadata)).json()["resource"] == PUBLIC + path


async def test_a_retired_url_names_the_new_one_and_keys_carry_over(tmp_path):
    async with running_server(
        tmp_path, public_url=PUBLIC, retired_urls=["https://old.example.org"]
    ) as server:
        laptop = await server.connect("Laptop")
        for headers in (laptop.headers, {}):
            response = await server.http.post(
                "/api/mcp", json=PING, headers=headers | {"host": "OLD.example.org:443"}
            )
            error = response.json()["error"]
            assert (response.status_code, error["code"], error["details"]) == (
                410,
                "ENDPOINT_MOVED",
                {"mcp_url": f"{PUBLIC}/api/mcp"},
            )
            assert "location" not in response.headers
        assert (await laptop.post(PING, {"host": "ryvna.example.org"})).status_code == 200


async def test_retiring_the_loopback_url_does_not_shut_out_the_proxy(tmp_path):
    async with running_server(tmp_path, public_url=PUBLIC, retired_urls=["http://127.0.0.1:7986"]) as server:
        assert await link_origin(await server.connect("Laptop"), host="127.0.0.1:7986") == PUBLIC


async def test_oauth_on_loopback_names_the_plain_public_url_that_stops_it(tmp_path):
    async with running_server(tmp_path, public_url="http://box.lan:7986") as server:
        refused = await server.http.get("/.well-known/oauth-authorization-server")
        assert "RYVNA_PUBLIC_URL is http://box.lan:7986" in refused.json()["error_description"]


@pytest.mark.parametrize("trusted", [[], ["127.0.0.0/8"]])
async def test_forwarded_headers_count_only_from_a_trusted_proxy(tmp_path, trusted):
    async with running_server(tmp_path, trusted_proxies=trusted, allowed_hosts=["box.lan"]) as server:
        origin = await link_origin(
            await server.connect("Laptop"), x_forwarded_proto="https", x_forwarded_host="box.lan"
        )
        assert origin == ("https://box.lan" if trusted else server.url)

        async def guess(forwarded_for):
            response = await server.http.post(
                "/api/v1/pairings/redeem",
                json={"pairing_secret": "a"},
                headers={"x-forwarded-for": forwarded_for},
            )
            return response.status_code

        server.clock.stop()
        # The first address is the visitor's own claim, and the second what the proxy saw.
        assert 429 in [await guess(f"198.51.100.{number}, 2001:db8::{number}") for number in range(40)]
        assert await guess("192.0.2.7") == (401 if trusted else 429)


@pytest.fixture
def certificate(tmp_path):
    """A file with a key and certificate for loopback, and a client's context that trusts it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1", "localhost").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "tls.pem"
    )
    authority.configure_trust(context)
    return str(tmp_path / "tls.pem"), context


def use_everything(url, key, context):
    with httpx2.Client(
        base_url=url, verify=context, timeout=60, headers={"authorization": f"Bearer {key}"}
    ) as client:
        assert client.post("/api/mcp/", json=PING, headers=MCP_HEADERS).json()["result"] == {}
        data = os.urandom(3_000_000)
        begun = client.post("/api/v1/uploads", json={"name": "a", "size": len(data)}).json()["data"]
        assert begun["upload_url"].startswith(f"{url}/")
        assert (
            client.put(begun["upload_url"], content=data, headers=begun["upload_headers"]).status_code == 200
        )
        saved = client.post(f"/api/v1/uploads/{begun['upload_id']}/complete").json()["data"]
        download = client.get(f"/api/v1/files/{saved['file_id']}").json()["data"]["download"]
        assert client.get(download["url"]).content == data
        assert client.get("/.well-known/oauth-authorization-server").json()["issuer"] == url


def test_built_in_tls(installation, certificate):
    pem, context = certificate
    installation.account()
    assert "RYVNA_TLS_KEY" in installation.fails("serve", env={"RYVNA_TLS_CERT": pem})
    assert "PEM" in installation.fails("serve", env={"RYVNA_TLS_CERT": pem, "RYVNA_TLS_KEY": __file__})
    server = installation.serve(env={"RYVNA_TLS_CERT": pem, "RYVNA_TLS_KEY": pem})
    assert server.url.startswith("https://")
    use_everything(server.url, installation.key("Laptop")["api_key"], context)


NGINX = shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:%d ssl; ssl_certificate %s; ssl_certificate_key %s; %s }
}
"""


@pytest.mark.skipif(not NGINX and not os.environ.get("CI"), reason="nginx is not installed")
@pytest.mark.parametrize("host_line", ["", "proxy_set_header Host $http_host;"], ids=["rewritten", "kept"])
def test_behind_nginx_with_the_manuals_configuration(installation, certificate, tmp_path, host_line):
    pem, context = certificate
    manual = (Path(__file__).parents[1] / "docs/network.md").read_text(encoding="utf-8")
    port = reserved_port()
    installation.account()
    server = installation.serve("--public-url", f"https://localhost:{port}")
    block = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1].replace(
        "http://127.0.0.1:7986;", f"{server.url}; {host_line}"
    )
    (tmp_path / "nginx.conf").write_text(NGINX_CONFIG % (port, pem, pem, block))
    command = [NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    nginx = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with nginx:
        try:
            # It logs this once it listens.
            assert any("event method" in line for line in nginx.stderr)
            key = installation.key("Laptop")
            assert key["mcp_url"] == f"https://localhost:{port}/api/mcp"
            use_everything(f"https://localhost:{port}", key["api_key"], context)
        finally:
            nginx.kill()
