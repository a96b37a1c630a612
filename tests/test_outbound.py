"""Address guards are tried with an injected resolver and transport. Real sockets are the tests' own, on loopback."""

import gzip
import ssl

import httpx2
import pytest
import trio
import trustme

from ryvna.core.errors import RyvnaError
from ryvna.service.outbound import GUARDED_AT_ONCE, Outbound
from ryvna.service.settings import Settings

from .support.client import answer, relay

PUBLIC, PUBLIC_6 = "93.184.215.14", "2606:2800:21f::1"
NOT_PUBLIC = [
    *("0.0.0.0", "10.0.0.1", "100.64.0.1", "127.0.0.1", "169.254.169.254", "172.16.0.1", "192.0.0.100"),
    *("192.168.1.1", "198.18.0.1", "224.0.0.1", "233.1.1.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "::10.0.0.1", "::ffff:127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1"),
    *("64:ff9b:1::1", "2001::1", "2001:db8::1", "2002:7f00:1::", "fc00::1", "fe80::1", "fec0::1", "ff0e::1"),
]


class World:
    """An internet with no sockets."""

    def __init__(self, *addresses, respond=None, **settings):
        self.addresses, self.requests, self.looked_up = addresses or [PUBLIC], [], []
        self._respond = respond
        transport = httpx2.MockTransport(self._handle)
        self.fetch = Outbound(Settings(**settings), resolve=self._resolve, transport=transport).fetch

    async def _resolve(self, name):
        self.looked_up.append(name)
        return self.addresses

    async def _handle(self, request):
        self.requests.append(request)
        return await self._respond(request) if self._respond else httpx2.Response(200, text="hello")


async def refusal(code, fetching):
    with pytest.raises(RyvnaError) as caught:
        await fetching
    assert caught.value.code.name == code
    assert "secret" not in caught.value.message
    return caught.value.message


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_6, "64:ff9b::5db8:d70e"])
async def test_the_address_that_was_checked_is_connected_to_under_its_name(address):
    world = World(address)
    response = await world.fetch(
        "POST", "https://bücher.example:8443/a?b=c", content=b"x", headers={"A": "1"}
    )
    (sent,) = world.requests
    assert (sent.url.host, sent.url.port, sent.url.raw_path) == (address, 8443, b"/a?b=c")
    assert world.looked_up == [sent.extensions["sni_hostname"]] == ["xn--bcher-kva.example"]
    assert (sent.headers["host"], sent.headers["a"], sent.content) == (
        "xn--bcher-kva.example:8443",
        "1",
        b"x",
    )
    assert (response.status_code, response.text) == (200, "hello")


@pytest.mark.parametrize("address", NOT_PUBLIC)
async def test_an_address_that_is_not_public_is_refused_by_name_and_as_a_literal(address):
    world = World(PUBLIC, address)
    for host in ("site.example", f"[{address}]" if ":" in address else address):
        message = await refusal("INVALID_ARGUMENT", world.fetch("GET", f"https://{host}/secret?secret"))
        assert "RYVNA_PRIVATE_HOSTS" in message
    assert world.requests == []


@pytest.mark.parametrize(
    "url",
    [
        *("", "site.example/secret", "http://site.example/secret", "file:///secret", "ftp://site.example/"),
        *("https://", "https://[::1/", "https://site.example:99999/", "https://site.example:0/"),
        *(
            "https://site.example:secret/",
            "https://me:secret@site.example/",
            "https://site.example/\r\nsecret",
        ),
        *("https://site.example/\ud800", "https://0177.0.0.1/"),
    ],
    ids=ascii,
)
async def test_a_url_that_is_not_plain_https_is_refused(url):
    world = World("127.0.0.1") if "0177" in url else World()
    await refusal("INVALID_ARGUMENT", world.fetch("GET", url))
    assert world.requests == []


async def test_only_trusted_urls_and_listed_hosts_may_be_private_and_plain():
    world = World("10.0.0.5", private_hosts=["nas.example"])
    assert (await world.fetch("GET", "http://NAS.example./")).text == "hello"
    assert (await world.fetch("GET", "http://other.example/", trusted=True)).text == "hello"
    await refusal("INVALID_ARGUMENT", world.fetch("GET", "https://x.nas.example/"))
    await refusal("INVALID_ARGUMENT", world.fetch("GET", "file:///secret", trusted=True))


async def test_the_next_address_is_tried_only_if_nothing_was_sent_to_the_first():
    async def respond(request):
        if request.url.host == PUBLIC_6:
            raise failure("secret")
        return httpx2.Response(204)

    world, failure = World(PUBLIC_6, PUBLIC, respond=respond), httpx2.ConnectError
    assert (await world.fetch("POST", "https://site.example/")).status_code == 204
    failure = httpx2.ReadError
    await refusal("UPSTREAM_UNAVAILABLE", world.fetch("POST", "https://site.example/"))
    assert [each.url.host for each in world.requests] == [PUBLIC_6, PUBLIC, PUBLIC_6]


async def test_an_answer_that_drips_runs_out_of_time(autojump_clock):
    async def drip():
        while True:
            await trio.sleep(1)
            yield b"."

    async def respond(request):
        return httpx2.Response(200, content=drip())

    message = await refusal(
        "UPSTREAM_UNAVAILABLE", World(respond=respond).fetch("GET", "https://site.example/")
    )
    assert (message, trio.current_time()) == ("site.example took too long to answer.", 10)


async def test_slow_urls_of_strangers_do_not_hold_up_the_operators(nursery):
    async def respond(request):
        return await trio.sleep_forever() if request.url.host == PUBLIC else httpx2.Response(204)

    world = World(respond=respond)
    for _ in range(GUARDED_AT_ONCE * 2):
        nursery.start_soon(world.fetch, "GET", "https://slow.example/")
    await trio.testing.wait_all_tasks_blocked()
    assert len(world.requests) == GUARDED_AT_ONCE
    assert (await world.fetch("GET", "http://mine.example/", trusted=True)).status_code == 204


async def test_size_is_bounded_and_compression_refused():
    answers = {"/fits": answer(200, b"x" * 100), "/over": answer(200, b"x" * 101)}
    answers["/packed"] = answer(200, gzip.compress(bytes(10_000)), content_encoding="gzip")
    fetch = Outbound(Settings(private_hosts=["127.0.0.1"])).fetch
    with relay(None, lambda request, _: answers[request.path]) as site:
        assert len((await fetch("GET", f"{site.url}/fits", max_bytes=100)).content) == 100
        for path, reason in (("/over", "more than 100 bytes"), ("/packed", "compressed")):
            assert reason in await refusal(
                "UPSTREAM_UNAVAILABLE", fetch("GET", site.url + path, max_bytes=100)
            )
    assert site.requests[0].headers["accept-encoding"] == "identity"


async def test_no_redirect_cookie_or_proxy_variable_is_heeded(monkeypatch):
    moved = answer(302, location="/elsewhere", set_cookie="a=b")
    with relay(None, lambda *_: moved) as site, relay(None, lambda *_: answer(200)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        fetch = Outbound(Settings()).fetch
        for _ in range(2):
            assert (await fetch("GET", site.url, trusted=True)).status_code == 302
    assert [(each.path, each.headers.get("cookie")) for each in site.requests] == [("/", None)] * 2
    assert proxy.requests == []


async def test_the_certificate_must_be_for_the_name_at_every_request(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("right.example").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    # The test's own server stands in for a public one.
    monkeypatch.setattr("ryvna.service.outbound._is_public", lambda address: address.is_loopback)

    async def resolve(name):
        return ["127.0.0.1"]

    fetch = Outbound(Settings(), resolve=resolve).fetch
    with relay(None, lambda *_: answer(200, b"hello"), tls) as site:
        assert (await fetch("GET", f"https://right.example:{site.server_port}/")).text == "hello"
        wrong = fetch("GET", f"https://wrong.example:{site.server_port}/secret")
        assert "certificate" in await refusal("UPSTREAM_UNAVAILABLE", wrong)
    assert len(site.requests) == 1


async def test_the_systems_resolver_is_checked_too():
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200))
    await refusal(
        "INVALID_ARGUMENT", Outbound(Settings(), transport=transport).fetch("GET", "https://localhost/")
    )
