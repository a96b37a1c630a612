import json
from pathlib import Path

import pytest
import trio

from ryvna.core.errors import RyvnaError
from ryvna.core.identity import connections, pairing
from ryvna.core.identity.accounts import set_limits
from ryvna.core.identity.scopes import FULL_ACCESS

from .support.assistant import Assistant


async def redeem(server, secret):
    return await server.http.post("/api/v1/pairings/redeem", json={"pairing_secret": secret})


async def test_a_secret_is_redeemed_exactly_once_under_a_race(server):
    pending, secret = await server.as_owner(pairing.begin, "Pi", FULL_ACCESS)
    assert secret.startswith("RYVNA_PAIR_") and secret not in repr(server.contents())
    responses = []

    async def attempt():
        responses.append(await redeem(server, f" {secret}\n"))

    async with trio.open_nursery() as nursery:
        for _ in range(16):
            nursery.start_soon(attempt)
    assert sorted(response.status_code for response in responses) == [200] + [401] * 15
    (paired,) = [response.json()["data"] for response in responses if response.status_code == 200]
    assert (paired["agent_id"], paired["mcp_url"]) == (pending.id, f"{server.url}/api/mcp")

    assistant = Assistant(server, pending.id, paired["api_key"])
    server.jump(days=89)
    assert (await assistant.call("account_get"))["connection"]["label"] == "Pi"
    server.jump(days=1)
    await assistant.refused("INVALID_CREDENTIAL", "account_get")


async def test_a_pending_connection_counts_but_cannot_be_written_to(server, laptop):
    await server.as_owner(set_limits, {"connections": 2})
    _, secret = await server.as_owner(pairing.begin, "Pi", FULL_ACCESS)
    await laptop.refused("RECIPIENT_UNAVAILABLE", "connection_message_send", to="Pi", body="hello")
    await Assistant(server, None, secret).refused("INVALID_CREDENTIAL", "account_get")
    with pytest.raises(RyvnaError, match="limit of 2"):
        await server.connect("Third")
    server.jump(minutes=10)
    assert (await redeem(server, secret)).status_code == 401
    await server.connect("Third")


async def test_revoking_ends_a_secret(server):
    pending, secret = await server.as_owner(pairing.begin, "Pi", FULL_ACCESS)
    await server.as_owner(connections.revoke, pending.id)
    assert (await redeem(server, secret)).status_code == 401


async def test_wrong_guesses_are_slowed_write_nothing_and_lock_nobody_out(server):
    _, secret = await server.as_owner(pairing.begin, "Pi", FULL_ACCESS)
    before = server.contents()
    assert {(await redeem(server, "RYVNA_PAIR_guess")).status_code for _ in range(40)} == {401, 429}
    assert (await redeem(server, 5)).status_code == 400
    assert (await redeem(server, "a" * 5000)).status_code == 413
    assert server.contents() == before
    assert (await redeem(server, secret)).status_code == 200


def test_pairing_saves_a_private_profile_that_the_commands_use(installation, tmp_path):
    installation.account()
    url = installation.serve().url
    secret, spare = [
        installation.json("pairing", "create", "ana", "--label", "Pi", "--read-only")["pairing_secret"]
        for _ in range(2)
    ]
    paired = installation.json("pair", "--url", f"{url}/api/mcp", input=f"\ufeff{secret}\r\n")
    path = Path(paired["profile"])
    assert (path.stat().st_mode | path.parent.stat().st_mode) & 0o077 == 0
    me = json.loads(installation.run("call", "account_get").stdout)["connection"]
    assert (me["connection_id"], len(me["scopes"])) == (paired["connection_id"], 5)

    assert "goes nowhere else" in installation.fails("inbox", "--url", url.replace("127.0.0.1", "localhost"))
    assert "--replace" in installation.fails("pair", "--url", url, input=spare)
    assert "unknown, used" in installation.fails("pair", "--url", url, "--replace", input=secret)
    installation.run("pair", "--url", url, "--replace", input=spare)

    path.chmod(0o640)
    assert "chmod" in installation.fails("inbox")
    path.chmod(0o600)
    path.write_text('{"url": ')
    assert "damaged" in installation.fails("inbox")
    path.symlink_to(path.rename(tmp_path / "elsewhere"))
    assert "symbolic link" in installation.fails("inbox")
