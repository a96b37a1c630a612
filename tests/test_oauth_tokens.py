"""Refreshing, revoking, and what the token endpoint stores and withstands."""

import logging
import random

import pytest
import trio

from ryvna.core import expiry
from ryvna.core.identity import connections, credentials
from ryvna.core.oauth import grants

from .support.oauth import App, disturb, error_of


@pytest.fixture
async def app(server):
    return await App.registered(server)


async def sweep(server):
    await server.service.write(lambda tx, now: expiry.sweep(tx, now, 10_000))


def stored_bytes(server):
    tables = server.contents(without=["activity", "last_used"])
    return sum(len(key) + len(value) for rows in tables.values() for key, value in rows)


async def test_an_access_token_lasts_an_hour_whatever_is_refreshed_meanwhile(server, app):
    first = await app.sign_in()
    server.jump(minutes=59)
    second = await app.refresh(first)
    assert second["refresh_token"] != first["refresh_token"]
    assert await app.connection(first) == await app.connection(second)
    server.jump(minutes=1)
    assert (await app.works(first), await app.works(second)) == (False, True)


async def test_a_used_refresh_token_has_an_hour_of_grace_across_generations(server, app):
    latest = first = await app.sign_in()
    for _ in range(5):
        latest = await app.refresh(latest)
    server.jump(minutes=59)
    assert await app.works(await app.refresh(first))
    server.jump(minutes=1)
    assert error_of(await app.try_refresh(first)) == "invalid_grant"
    assert await app.works(await app.refresh(latest))


async def test_two_processes_that_share_a_token_both_stay_signed_in_for_days(server, app):
    shared = await app.sign_in()
    one = await app.refresh(shared)
    await server.restart()
    server.jump(minutes=7, seconds=45)
    other = await app.refresh(shared)
    for _ in range(3):
        for _ in range(12):
            server.jump(hours=2)
            one = await app.refresh(one)
        await sweep(server)
        await server.restart()
        other = await app.refresh(other)
        assert await app.connection(one) == await app.connection(other)


async def test_a_burst_of_refreshes_with_one_token_may_keep_any_answer(server, app):
    shared, answers = await app.sign_in(), []

    async def refresh():
        answers.append(await app.refresh(shared))

    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(refresh)
    server.jump(days=3)
    assert [await app.works(await app.refresh(each)) for each in answers] == [True] * 5


async def test_records_stop_growing_under_a_client_that_throws_tokens_away(server, app, monkeypatch):
    monkeypatch.setattr(grants, "MOST_UNUSED", 8)
    tokens, sizes = await app.sign_in(), []
    for _ in range(12):
        tokens = [await app.refresh(tokens) for _ in range(5)][-1]
        server.jump(hours=2)
        await sweep(server)
        sizes.append(stored_bytes(server))
    assert sizes[-1] == sizes[3]


async def test_a_connection_lives_until_it_is_idle_for_180_days(server, app):
    tokens = await app.sign_in()
    for _ in range(4):
        server.jump(days=179)
        await sweep(server)
        tokens = await app.refresh(tokens)
    connection_id = (await app.connection(tokens))["connection_id"]
    server.jump(days=180)
    assert error_of(await app.try_refresh(tokens)) == "invalid_grant"
    states = await server.as_owner(
        lambda owner: {
            each.id: each.state(owner.now) for each in connections.of_account(owner.tx, owner.account.id)
        }
    )
    assert states[connection_id] == "expired"
    app.browser = await server.browser()
    assert (await app.connection(await app.sign_in(reconnect=connection_id)))[
        "connection_id"
    ] == connection_id


async def test_everything_of_an_abandoned_sign_in_is_cleared_away(server, app):
    await app.code()
    await app.refresh(await app.sign_in())
    tables = ("oauth_clients", "oauth_codes", "oauth_grants", "credentials", "expiries")
    assert all(server.contents()[name] for name in tables)
    server.jump(days=361)
    await sweep(server)
    assert not any(server.contents()[name] for name in tables)


async def test_a_refresh_that_asks_for_more_keeps_what_was_granted(app):
    tokens = await app.sign_in(access="read_only")
    refreshed = await app.refresh(tokens, scope="memory:read memory:write offline_access")
    assert refreshed["scope"] == tokens["scope"]
    await app.using(refreshed).refused("INSUFFICIENT_SCOPE", "memory_save", content="No")


@pytest.mark.parametrize("event", ["revoked", "reconnected", "suspended", "moved"])
async def test_tokens_die_with_what_they_were_given_under(server, app, event):
    first = await app.sign_in()
    second = await app.refresh(first)
    await disturb(server, event, (await app.connection(second))["connection_id"])
    for tokens in (first, second):
        assert not await app.works(tokens)
        assert error_of(await app.try_refresh(tokens)) == "invalid_grant"


async def test_a_token_serves_only_its_own_client_resource_and_purpose(server, app):
    tokens, other = await app.sign_in(), await App.registered(server)
    assert error_of(await other.try_refresh(tokens)) == "invalid_grant"
    assert error_of(await other.revoke(tokens["refresh_token"])) == "invalid_grant"
    assert error_of(await other.revoke(tokens["access_token"])) == "invalid_grant"
    assert error_of(await app.try_refresh(tokens, resource="https://other.example")) == "invalid_target"
    assert error_of(await app.try_refresh({"refresh_token": tokens["access_token"]})) == "invalid_grant"
    assert (
        error_of(await app.try_refresh({"refresh_token": tokens["refresh_token"] + "0"})) == "invalid_grant"
    )
    assert not await app.works({"access_token": tokens["refresh_token"]})
    in_query = await server.http.get("/api/v1/account", params={"access_token": tokens["access_token"]})
    assert in_query.status_code == 401
    assert await app.works(await app.refresh(tokens))


async def test_revoking_an_access_token_ends_it_alone(app):
    tokens = await app.sign_in()
    assert (await app.revoke(tokens["access_token"], token_type_hint="refresh_token")).status_code == 200
    assert not await app.works(tokens)
    assert await app.works(await app.refresh(tokens))


async def test_revoking_a_refresh_token_signs_out_and_leaves_the_connection_to_reconnect(app):
    first = await app.sign_in()
    second, connection = await app.refresh(first), await app.connection(first)
    assert (await app.revoke(second["refresh_token"])).status_code == 200
    for tokens in (first, second):
        assert not await app.works(tokens)
        assert error_of(await app.try_refresh(tokens)) == "invalid_grant"
    assert await app.connection(await app.sign_in(reconnect=connection["connection_id"])) == connection


async def test_revoking_anything_else_succeeds_and_changes_nothing(server, app, laptop):
    old = await app.sign_in(reconnect=laptop.id)
    key = await server.as_owner(
        lambda owner: credentials.issue_key(owner.tx, connections.reconnect(owner, laptop.id, None, None))
    )
    before = server.contents()
    for token in ("unknown", key, old["refresh_token"], app.browser.cookies["ryvna_session"]):
        assert (await app.revoke(token)).status_code == 200
    assert server.contents() == before


async def test_no_secret_is_stored_or_logged(server, caplog):
    caplog.set_level(logging.INFO)
    app = await App.registered(server, token_endpoint_auth_method="client_secret_post")
    code = await app.code()
    first = (await app.exchange(code)).json()
    second = await app.refresh(first)
    secrets = [each[name] for each in (first, second) for name in ("access_token", "refresh_token")]
    for secret in (*secrets, code, app.credentials["client_secret"]):
        assert secret[-32:] not in str(server.contents()) + caplog.text


async def test_a_flood_from_the_same_address_writes_nothing_and_locks_nobody_out(server, app):
    tokens = await app.sign_in()
    with server.service.store.read() as tx:
        before = tx.snapshot
    server.clock.stop()
    answers = [await app.try_refresh({"refresh_token": f"guess{n}"}) for n in range(40)]
    for n in range(60):
        await server.http.post("/oauth/register", json={"redirect_uris": [f"https://junk{n}.example/cb"]})
        await server.http.post("/oauth/register", json={})
        await app.revoke(f"guess{n}")
    with server.service.store.read() as tx:
        assert tx.snapshot == before
    assert error_of(answers[0]) == error_of(answers[-1], 429) == "invalid_grant"
    assert int(answers[-1].headers["retry-after"]) > 0
    newcomer = await App.registered(server)
    assert await newcomer.works(await newcomer.sign_in())
    assert (await app.revoke((await app.refresh(tokens))["refresh_token"])).status_code == 200


async def test_refreshes_are_limited_for_each_connection(server, app):
    greedy, modest = await app.sign_in(), await app.sign_in()
    server.clock.stop()
    answers = [await app.try_refresh(greedy) for _ in range(160)]
    assert [each.status_code for each in answers[:120]] == [200] * 120
    assert 429 in [each.status_code for each in answers]
    await app.refresh(modest)
    server.jump(seconds=2)
    await app.refresh(greedy)


async def test_odd_requests_get_an_oauth_error_and_never_a_fault(server, app):
    tokens, code, choose = await app.sign_in(), await app.code(), random.Random(1).choice
    odd = [
        None,
        "",
        "\0",
        'é"\\\n',
        "x" * 3000,
        "a.b.c",
        "1.2",
        "https://[",
        "ryvna_refresh_con__",
        ["a", "b"],
    ]
    basic = [
        b"",
        b"Basic",
        b"Basic !",
        b"Basic /w==",
        b"Basic Og==",
        b"Basic YTpi",
        b"Basic \xe9",
        b"Bearer x",
    ]
    for _ in range(300):
        fields = (
            app.request() | tokens | {"code": code, "token": "x", "resource": None, "client_secret": None}
        )
        fields |= {"grant_type": choose(["authorization_code", "refresh_token"]), "code_verifier": "v" * 43}
        fields |= {choose(list(fields)): choose(odd) for _ in range(2)}
        fields = {name: value for name, value in fields.items() if value is not None}
        path = choose(["/oauth/token", "/oauth/revoke", "/oauth/register"])
        answer = await server.http.post(path, data=fields, headers={"authorization": choose(basic)})
        assert answer.status_code == 200 or (answer.status_code < 500 and answer.json()["error"]), fields
        assert (await app.browser.get("/oauth/authorize", params=fields)).status_code < 500, fields


@pytest.mark.parametrize("path", ["/oauth/token", "/oauth/register", "/oauth/revoke"])
async def test_a_large_body_is_refused(server, path):
    async def undeclared():
        yield b"x" * 20_000

    for content in (b"x" * 20_000, undeclared()):
        assert error_of(await server.http.post(path, content=content), 413) == "invalid_request"
