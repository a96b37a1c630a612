"""Delivering wake notices. Each attempt has its own task, so a slow target holds up no other."""

import base64
import hmac
import logging
from collections import Counter
from datetime import datetime

import msgspec
import trio

from ryvna_storage import Transaction

from ...core.errors import Code, RyvnaError
from ...core.identity.records import ACCOUNTS, as_owner
from ...core.wake import notices, targets
from ...core.wake.records import DUE, TARGETS, Notice, Target
from ..mail.mailer import Mail, MailNotSent
from ..service import Service

log = logging.getLogger(__name__)

# So that one connection's slow target cannot take up the outbound client.
AT_ONCE_PER_CONNECTION = 4
ATTEMPT_SECONDS = 12
_AFTER_A_FAULT_SECONDS = 60

_NEWS = {notices.TEST: "has no new mail: this is a test", notices.APPROVAL: "has a tool call to approve"}


class _Refused(Exception):
    def __init__(self, why: str, retry_after: int | None, gone: bool = False) -> None:
        self.why, self.retry_after, self.gone = why, retry_after, gone


async def deliver_notices(service: Service) -> None:
    under_way: dict[str, str] = {}

    async def attempt(notice: Notice) -> None:
        try:
            await _attempt(service, notice.key)
        except Exception:
            # A damaged record, say, must not cut short everyone else's attempts.
            log.exception("The notice %s could not be attempted", notice.id)
            await trio.sleep(_AFTER_A_FAULT_SECONDS)
        del under_way[notice.id]
        service.wakeups.announce([notices.TOPIC])

    async with trio.open_nursery() as nursery:
        while True:
            now, seconds, busy = service.clock(), float("inf"), Counter(under_way.values())
            with service.store.read().tolerate_damage() as tx:
                for notice in DUE.scan(tx):
                    if notice.due_at > now:
                        seconds = (notice.due_at - now).total_seconds()
                        break
                    if notice.id not in under_way and busy[notice.connection_id] < AT_ONCE_PER_CONNECTION:
                        busy[notice.connection_id] += 1
                        under_way[notice.id] = notice.connection_id
                        nursery.start_soon(attempt, notice)
            await service.wakeups.wait((notices.TOPIC,), seconds)


async def _attempt(service: Service, key: tuple[str, str, str]) -> None:
    begun = await service.write(lambda tx, now: notices.begin_attempt(tx, now, key))
    if begun is None:
        return
    notice, target = begun
    try:
        await (_mail(service, notice) if target.way == "email" else _post(service, notice, target))
    except _Refused as error:
        refused = error

        def fail(tx: Transaction, now: datetime) -> None:
            notices.note_failure(tx, now, key, refused.why, refused.retry_after)
            if refused.gone and TARGETS.get(tx, key[:2]) == target:
                targets.clear(as_owner(tx, now, ACCOUNTS.require(tx, key[:1])), notice.connection_id)

        await service.write(fail)
    else:
        await service.writer.write(lambda tx: notices.note_accepted(tx, key))


def _subject(notice: Notice) -> str:
    return f"[Ryvna wake] {notice.connection_id}"


def _text(notice: Notice) -> str:
    """The same at every attempt, which Resend requires of one idempotency key."""
    news = _NEWS.get(notice.mailbox, "has mail")
    return f"The Ryvna connection {notice.connection_id} {news}.\nNotice {notice.id}\n"


async def _mail(service: Service, notice: Notice) -> None:
    with service.store.read() as tx:
        account = ACCOUNTS.get(tx, (notice.account_id,))
    if service.mailer is None:
        raise _Refused("This server is not set up to send mail.", 0)
    if account is None or not account.email_verified:
        raise _Refused("The account's address is not verified.", None)
    try:
        await service.mailer.send(Mail(account.email, _subject(notice), _text(notice), notice.id))
    except MailNotSent as error:
        raise _Refused(error.message, error.retry_after_seconds) from None


async def _post(service: Service, notice: Notice, target: Target) -> None:
    if target.way == "ntfy":
        headers, body = {"Title": _subject(notice)}, _text(notice).encode()
    else:
        headers, body = _signed(notice, target.secret, service.clock())
    try:
        response = await service.outbound.fetch(
            "POST", target.url, headers=headers, content=body, trusted=target.trusted, seconds=ATTEMPT_SECONDS
        )
    except RyvnaError as error:
        raise _Refused(error.message, 0 if error.code is Code.UPSTREAM_UNAVAILABLE else None) from None
    if response.status_code == 410:
        raise _Refused("The target answered that it is gone, so notices were turned off.", None, gone=True)
    if not response.is_success:
        wait = response.headers.get("retry-after", "")
        seconds = int(wait) if wait.isascii() and wait.isdigit() and len(wait) < 10 else 0
        raise _Refused(f"The target answered with HTTP status {response.status_code}.", seconds)


def _signed(notice: Notice, secret: str, now: datetime) -> tuple[dict[str, str], bytes]:
    """As the Standard Webhooks specification has it."""
    ids = {"notice_id": notice.id, "connection_id": notice.connection_id}
    kind = "ryvna.test" if notice.mailbox == notices.TEST else "ryvna.wake"
    body = msgspec.json.encode({"type": kind, "timestamp": notice.created_at, "data": ids})
    timestamp = str(int(now.timestamp()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{notice.id}.{timestamp}.".encode() + body, "sha256"))
    headers = {
        "webhook-id": notice.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{signature.decode()}",
    }
    return headers | {"content-type": "application/json"}, body
