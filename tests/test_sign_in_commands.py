"""The operator's commands for passwords, invitations and suspension, beside a running server."""

import os

import httpx2
import pexpect
import pytest

from .support.server import NO_CERTIFICATES
from .support.sign_in import ANOTHER, PASSWORD

CREATE = ("account", "create", "ana", "--email", "ana@example.org")


def post(url, **form):
    return httpx2.post(url, data=form, verify=NO_CERTIFICATES)


def sign_in(server, password, handle="ana"):
    return post(f"{server.url}/login", email=f"{handle}@example.org", password=password)


def test_a_piped_password_is_the_same_however_it_was_saved(installation):
    server = installation.serve()
    endings = [" caf\u00e9 au lait\n", "\ufeff cafe\u0301 au lait\r\n\r\n", " caf\u00e9 au lait"]
    for number, piped in enumerate(endings):
        create = ("account", "create", f"p{number}", "--email", f"p{number}@example.org", "--password-stdin")
        installation.run(*create, input=piped)
        assert sign_in(server, " caf\u00e9 au lait", f"p{number}").status_code == 303
    assert b"au lait" not in (installation.folder / "store/data.mdb").read_bytes()


@pytest.mark.parametrize(
    ("piped", "encoding", "complaint"),
    [(PASSWORD, "utf-16", "not valid UTF-8"), ("€" * 100_000, "utf-8", "at most 1024")],
    ids=["utf-16", "long"],
)
def test_an_unusable_piped_password_is_named_and_makes_nothing(installation, piped, encoding, complaint):
    done = installation.run(
        *CREATE, "--password-stdin", input=piped.encode(encoding), encoding=None, check=False
    )
    assert (done.returncode, complaint in done.stderr.decode()) == (1, True)
    assert not installation.folder.exists()


def test_a_terminal_is_asked_twice_and_shown_nothing(installation):
    environment = os.environ | installation.environment
    with pexpect.spawn(installation.program, list(CREATE), env=environment, encoding="utf-8") as terminal:
        for prompt in ("Password:", "confirmation:"):
            terminal.expect(prompt)
            assert PASSWORD not in terminal.before
            terminal.sendline(PASSWORD)
        assert terminal.read().strip() == "Made the account ana."
    assert sign_in(installation.serve(), PASSWORD).status_code == 303


def test_the_operator_resets_a_password_by_link_or_directly(installation):
    assert "no password" in installation.run(*CREATE).stdout
    server = installation.serve()
    cookies = post(installation.json("account", "reset-password", "ana")["url"], password=PASSWORD).cookies
    assert httpx2.get(f"{server.url}/settings/sign-in", cookies=cookies).status_code == 200
    installation.run("account", "reset-password", "ana", "--password-stdin", input=ANOTHER)
    assert httpx2.get(f"{server.url}/settings/sign-in", cookies=cookies).status_code == 303
    assert [sign_in(server, each).status_code for each in (PASSWORD, ANOTHER)] == [401, 303]


def test_an_administrator_can_be_suspended_only_while_there_is_another(installation):
    installation.run(*CREATE, "--admin", "--password-stdin", input=PASSWORD)
    server = installation.serve()
    assert "last administrator" in installation.fails("account", "suspend", "ana")
    invitation = installation.json("account", "invite", "--admin")["url"]
    post(invitation, handle="ben", email="ben@example.org", password=PASSWORD)
    assert installation.json("account", "suspend", "ana")["suspended"]
    assert sign_in(server, PASSWORD).status_code == 403
    assert "last administrator" in installation.fails("account", "suspend", "ben")
    installation.run("account", "reactivate", "ana")
    assert sign_in(server, PASSWORD).status_code == 303
