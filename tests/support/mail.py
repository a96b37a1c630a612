"""Somewhere for mail to go, on loopback: a real SMTP server, and a stand-in for Resend.

Both have `settings` for `running_server`, `received`, and `await next_mail()`. A test module gets the fixtures
`smtp` and `resend` with `pytest_plugins = ["tests.support.mail"]`.
"""

import email
import email.policy
import json
import queue
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import trio
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from .client import answer, relay
from .ports import reserved_port

SENDER = "Ryvna <ryvna@example.org>"


@dataclass
class Received:
    sender: str
    to: str
    subject: str
    text: str
    headers: object
    encrypted: bool = False

    @property
    def link(self):
        return re.search(r"https?://\S+", self.text)[0]


class Postbox:
    def __init__(self):
        self.received = []
        # What the next attempts get instead of being accepted.
        self.refusals = []
        self._unread = queue.SimpleQueue()

    def accept(self, mail):
        self.received.append(mail)
        self._unread.put(mail)

    async def next_mail(self):
        """The oldest that this has not yet returned. The deadline only turns a hang into a failure."""
        return await trio.to_thread.run_sync(lambda: self._unread.get(timeout=30))


class SmtpBox(Postbox):
    def __init__(self, password):
        super().__init__()
        self.password = password
        self.logins = []

    def authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append(given.login.decode())
        return AuthResult(success=given.password.decode() == self.password, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals:
            return self.refusals.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        (to,) = envelope.rcpt_tos
        text = message.get_content().replace("\r\n", "\n")
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.accept(Received(message["From"], to, message["Subject"], text, message, encrypted))
        return "250 OK"


@contextmanager
def smtp_server(password=None, **options):
    """`tls_context` offers STARTTLS, and `ssl_context` speaks TLS from the start."""
    box = SmtpBox(password)
    box.port = reserved_port()
    box.settings = {"smtp_url": f"smtp://127.0.0.1:{box.port}", "email_from": SENDER}
    options = {"authenticator": box.authenticate, "auth_require_tls": False} | options
    controller = Controller(box, "127.0.0.1", box.port, server_hostname="localhost", **options)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()


class ResendBox(Postbox):
    KEY = "re_test_key"
    PER_SECOND = 2

    def __init__(self):
        super().__init__()
        self._by_key = {}
        self._second, self._in_second = 0, 0

    def refuse(self, status, name, **headers):
        self.refusals.append(_problem(status, name, **headers))

    def handle(self, request, _forward):
        second = int(time.monotonic())
        self._second, self._in_second = second, self._in_second + 1 if second == self._second else 1
        left = self.PER_SECOND - self._in_second
        reply = self._answer(request) if left >= 0 else _problem(429, "rate_limit_exceeded", retry_after="1")
        reply.headers |= {"ratelimit-remaining": max(left, 0), "ratelimit-reset": 1}
        return reply

    def _answer(self, request):
        headers, key = request.headers, request.headers.get("idempotency-key")
        if not headers.get("user-agent"):
            return answer(403, b"error code: 1010")
        if (request.method, request.path) != ("POST", "/emails"):
            return _problem(404, "not_found")
        if headers.get("authorization") != f"Bearer {self.KEY}":
            return _problem(403, "invalid_api_key")
        if key is not None and not 1 <= len(key) <= 256:
            return _problem(400, "invalid_idempotency_key")
        if self.refusals:
            return self.refusals.pop(0)
        body = json.loads(request.body) if headers.get("content-type") == "application/json" else {}
        if not {"from", "to", "subject", "text"} <= set(body):
            return _problem(422, "missing_required_field")
        if key and (first := self._by_key.get(key)):
            return first.answer if first.body == body else _problem(409, "invalid_idempotent_request")
        (to,) = body["to"]
        accepted = answer(200, json.dumps({"id": str(len(self.received))}).encode())
        self._by_key[key] = SimpleNamespace(body=body, answer=accepted)
        self.accept(Received(body["from"], to, body["subject"], body["text"], headers))
        return accepted


def _problem(status, name, **headers):
    body = {"statusCode": status, "name": name, "message": "Words that may quote ana@example.org"}
    return answer(status, json.dumps(body).encode(), **headers)


@pytest.fixture
def smtp():
    with smtp_server() as box:
        yield box


@pytest.fixture
def resend():
    box = ResendBox()
    with relay(None, box.handle) as http:
        box.settings = {"resend_api_key": box.KEY, "resend_url": http.url, "email_from": SENDER}
        yield box
