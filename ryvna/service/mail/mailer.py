"""Sending e-mail, by the operator's SMTP server or by Resend."""

import logging
from collections.abc import Awaitable, Callable
from email.utils import parseaddr

import msgspec
import trio

from ...core.errors import Code, RyvnaError
from ..outbound import Outbound
from ..settings import Settings

log = logging.getLogger(__name__)

QUEUE_LENGTH = 100
# Queued mail has a person waiting for it, so it is retried only briefly.
QUEUED_ATTEMPTS = 3
SOON_SECONDS = 10


class Mail(msgspec.Struct, frozen=True):
    to: str
    subject: str
    text: str
    # The same for every attempt at one mail. Resend sends once for it in 24 hours; SMTP makes it the Message-ID.
    idempotency_key: str


class MailNotSent(RyvnaError):
    """`retry_after_seconds` is the least time to wait, or None if the same mail would only fail again.

    The message holds nothing of the mail and none of the provider's own words, so it is safe to log and show.
    """

    def __init__(self, message: str, retry_after_seconds: int | None = None) -> None:
        super().__init__(Code.UPSTREAM_UNAVAILABLE, message, retry_after_seconds=retry_after_seconds)


class Mailer:
    def __init__(self, deliver: Callable[[Mail], Awaitable[None]]) -> None:
        self._deliver = deliver
        self._queue, self._queued = trio.open_memory_channel[Mail](QUEUE_LENGTH)

    async def send(self, mail: Mail) -> None:
        """Returns once the provider has accepted the mail, and raises `MailNotSent` otherwise."""
        # In a header, "=?" starts an encoded word, which can stand for any text.
        if parseaddr(mail.to) != ("", mail.to) or "@" not in mail.to or "=?" in mail.to:
            raise MailNotSent("The recipient is not one plain e-mail address.")
        if not mail.subject.isprintable():
            raise MailNotSent("The subject is not one line of text.")
        await self._deliver(mail)

    def send_soon(self, mail: Mail) -> None:
        """Never waits or fails, so that a page's answer does not show whether there was mail to send."""
        try:
            self._queue.send_nowait(mail)
        except trio.WouldBlock:
            log.warning("An e-mail was dropped, since %d are already waiting.", QUEUE_LENGTH)

    async def serve_queue(self) -> None:
        async for mail in self._queued:
            for attempts_left in reversed(range(QUEUED_ATTEMPTS)):
                try:
                    await self.send(mail)
                    break
                except MailNotSent as error:
                    wait = error.retry_after_seconds
                    if not attempts_left or wait is None or wait > SOON_SECONDS:
                        log.warning("An e-mail was not sent. %s", error.message)
                        break
                    log.warning("An e-mail will be tried again. %s", error.message)
                    await trio.sleep(wait)


def open_mailer(settings: Settings, outbound: Outbound) -> Mailer | None:
    if settings.smtp_url:
        from .smtp import Smtp

        return Mailer(Smtp(settings).deliver)
    if settings.resend_api_key:
        from .resend import Resend

        return Mailer(Resend(settings, outbound).deliver)
    return None
