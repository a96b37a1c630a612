import ssl

import pytest
import trio
import trustme
from msgspec.structs import replace

from ryvna.core.errors import RyvnaError
from ryvna.service.mail.mailer import QUEUE_LENGTH, Mail, Mailer, MailNotSent, open_mailer
from ryvna.service.outbound import Outbound
from ryvna.service.settings import Settings, load_settings

from .support.client import answer
from .support.mail import SENDER, smtp_server
from .support.server import running_server

pytest_plugins = ["tests.support.mail"]

LINK = "https://ryvna.example.org/reset/" + "a" * 80
MAIL = Mail("ana@example.org", "Grüße", f"Hello, 世界\n.\n{LINK}\n", "key-1")


def mailer(box, **changes):
    settings = Settings(**box.settings | changes)
    return open_mailer(settings, Outbound(settings))


async def failure(sending):
    with pytest.raises(MailNotSent) as caught:
        await sending
    assert "ana@" not in caught.value.message
    return caught.value


@pytest.fixture(params=["smtp", "resend"])
def box(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def tls(monkeypatch, tmp_path):
    """Makes a server's context for a name, signed by an authority that the mailer trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def context(name):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(made)
        return made

    return context


async def test_a_server_without_mail_has_no_mailer(server):
    assert server.service.mailer is None


async def test_queued_mail_arrives_as_it_was_written(box, tmp_path):
    async with running_server(tmp_path / "data", **box.settings) as server:
        server.service.mailer.send_soon(MAIL)
        mail = await box.next_mail()
    assert (mail.sender, mail.to, mail.subject, mail.text) == (SENDER, MAIL.to, MAIL.subject, MAIL.text)
    assert mail.link == LINK


@pytest.mark.parametrize(
    "change",
    [
        {"to": "ana@example.org, ben@example.org"},
        {"to": "ana@example.org\r\nBcc: ben@example.org"},
        {"to": "group:ben@example.org"},
        {"subject": "Hello\r\nBcc: ben@example.org"},
    ],
)
async def test_no_text_can_add_a_recipient_or_header(box, change):
    assert (await failure(mailer(box).send(replace(MAIL, **change)))).retry_after_seconds is None
    assert box.received == []


@pytest.mark.parametrize(("scheme", "option"), [("smtp", "tls_context"), ("smtps", "ssl_context")])
async def test_a_password_goes_only_to_a_server_with_the_right_certificate(tls, scheme, option):
    with smtp_server("p@ss/word", **{option: tls("127.0.0.1")}) as box:
        await mailer(box, smtp_url=f"{scheme}://me%40home:p%40ss%2Fword@127.0.0.1:{box.port}").send(MAIL)
        assert (box.logins, box.received[0].encrypted) == (["me@home"], True)
        wrong = await failure(mailer(box, smtp_url=f"{scheme}://me:wrong@127.0.0.1:{box.port}").send(MAIL))
        assert ("password (535)" in wrong.message, wrong.retry_after_seconds) == (True, None)
    with smtp_server("word", **{option: tls("other.example")}) as box:
        error = await failure(mailer(box, smtp_url=f"{scheme}://me:word@127.0.0.1:{box.port}").send(MAIL))
        assert "certificate" in error.message
        assert box.logins == box.received == []


@pytest.mark.parametrize(
    ("loopback", "private_hosts", "login", "sent"),
    [
        (True, [], "me:word@", True),
        (False, [], "", False),
        (False, ["127.0.0.1"], "", True),
        (False, ["127.0.0.1"], "me:word@", False),
    ],
)
async def test_where_mail_and_passwords_may_go_in_the_clear(
    monkeypatch, loopback, private_hosts, login, sent
):
    if not loopback:
        monkeypatch.setattr("ryvna.service.mail.smtp._on_this_machine", lambda smtp: False)
    with smtp_server("word") as box:
        sending = mailer(
            box, smtp_url=f"smtp://{login}127.0.0.1:{box.port}", private_hosts=private_hosts
        ).send(MAIL)
        if sent:
            await sending
        else:
            assert "STARTTLS" in (await failure(sending)).message
    assert (len(box.received), len(box.logins)) == (sent, sent and bool(login))


@pytest.mark.parametrize(
    ("reply", "wait"), [("451 Later, ana@example.org", 10), ("550 No ana@example.org", None)]
)
async def test_an_smtp_refusal_says_whether_to_retry(smtp, reply, wait):
    smtp.refusals.append(reply)
    assert (await failure(mailer(smtp).send(MAIL))).retry_after_seconds == wait


async def test_an_smtp_server_that_hangs_up_is_worth_a_retry(smtp, nursery):
    async def hang_up(stream):
        await stream.aclose()

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, hang_up, [listener])
    url = f"smtp://127.0.0.1:{listener.socket.getsockname()[1]}"
    assert (await failure(mailer(smtp, smtp_url=url).send(MAIL))).retry_after_seconds == 10


async def test_a_repeat_by_smtp_keeps_its_message_id(smtp):
    for mail in (MAIL, MAIL, replace(MAIL, idempotency_key="key-2")):
        await mailer(smtp).send(mail)
    first, repeat, other = (mail.headers["Message-ID"] for mail in smtp.received)
    assert first == repeat != other


async def test_a_repeat_by_resend_is_sent_once(resend):
    sender = mailer(resend)
    for _ in range(2):
        await sender.send(MAIL)
    changed = await failure(sender.send(replace(MAIL, text="Other")))
    assert (len(resend.received), changed.retry_after_seconds) == (1, None)


@pytest.mark.parametrize(
    ("status", "name", "headers", "wait"),
    [
        (409, "concurrent_idempotent_requests", {}, 10),
        (429, "rate_limit_exceeded", {"retry_after": "3"}, 3),
        (429, "daily_quota_exceeded", {"retry_after": "1"}, 3600),
        (429, "monthly_quota_exceeded", {}, 86400),
        (500, "application_error", {"retry_after": "soon"}, 10),
        (403, "invalid_api_key", {}, None),
        (422, "validation_error", {}, None),
    ],
)
async def test_a_refusal_by_resend_says_whether_and_when_to_retry(resend, status, name, headers, wait):
    resend.refuse(status, name, **headers)
    error = await failure(mailer(resend).send(MAIL))
    assert (error.message, error.retry_after_seconds) == (f"Resend refused the mail ({status} {name}).", wait)


@pytest.mark.parametrize("reply", [None, answer(502, b"<html>")])
async def test_a_broken_way_to_resend_is_worth_a_retry(resend, reply):
    resend.refusals.append(reply)
    assert (await failure(mailer(resend).send(MAIL))).retry_after_seconds == 10


async def test_the_queue_retries_goes_on_after_a_failure_and_logs_no_content(resend, tmp_path, caplog):
    resend.refuse(422, "validation_error")
    resend.refuse(429, "rate_limit_exceeded", retry_after="0")
    async with running_server(tmp_path / "data", **resend.settings) as server:
        server.service.mailer.send_soon(MAIL)
        server.service.mailer.send_soon(replace(MAIL, subject="Second", idempotency_key="key-2"))
        assert (await resend.next_mail()).subject == "Second"
    assert "422 validation_error" in caplog.text
    assert not any(private in caplog.text for private in (MAIL.to, LINK, resend.KEY))


async def test_the_queue_is_bounded(caplog):
    idle = Mailer(None)
    for _ in range(QUEUE_LENGTH + 1):
        idle.send_soon(MAIL)
    assert caplog.text.count("dropped") == 1


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("RYVNA_SMTP_URL", "me:hunter2@mail.example"),
        ("RYVNA_SMTP_URL", "smtp://me:hunter2/x@mail.example"),
        ("RYVNA_SMTP_URL", "smtp://me:12#hunter2@mail.example"),
        ("RYVNA_SMTP_URL", "smtp://me:[hunter2]@[mail.example"),
        ("RYVNA_SMTP_URL", "smtp://me:hunter2%C3%A9@mail.example"),
        ("RYVNA_SMTP_URL", "smtp://me:hunter2@mail..example"),
        ("RESEND_API_KEY", "re hunter2"),
        ("RYVNA_RESEND_URL", "https://me:hunter2@mail.example"),
        ("RYVNA_EMAIL_FROM", "Ryvna"),
        ("RYVNA_EMAIL_FROM", "a@example.org, b@example.org"),
        ("RYVNA_OIDC_ISSUER", "id.example"),
        ("RYVNA_OIDC_ISSUER", "https://id.example/.well-known/openid-configuration"),
    ],
)
def test_a_bad_setting_stops_the_start_by_name_without_its_secret(monkeypatch, tmp_path, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RyvnaError, match=f"Bad value for {variable}") as caught:
        load_settings(data_dir=tmp_path)
    assert "hunter2" not in caught.value.message


def test_two_ways_to_send_are_refused(tmp_path):
    with pytest.raises(RyvnaError, match="not both"):
        load_settings(
            data_dir=tmp_path, smtp_url="smtp://mail.example", resend_api_key="k", email_from=SENDER
        )


@pytest.mark.parametrize("to", ["=?utf-8?q?a=0Ab?=@example.org", "=?utf-8?q??=@example.org"])
async def test_an_encoded_word_is_no_recipient(box, to):
    refusal = await failure(mailer(box).send(replace(MAIL, to=to)))
    assert (refusal.retry_after_seconds, box.received) == (None, [])
