"""Mail by SMTP. The standard library's client blocks, so it runs in a thread."""

import smtplib
import ssl
from contextlib import closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from hashlib import sha256
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import trio
import truststore

from ..settings import Settings
from .mailer import SOON_SECONDS, Mail, MailNotSent

# For each step of the conversation.
TIMEOUT_SECONDS = 20
AT_ONCE = 4


class Smtp:
    def __init__(self, settings: Settings) -> None:
        url = urlsplit(settings.smtp_url)
        self._implicit_tls = url.scheme == "smtps"
        self._host, self._port = url.hostname or "", url.port or (465 if self._implicit_tls else 587)
        self._user, self._password = unquote(url.username or ""), unquote(url.password or "")
        self._private = self._host in settings.private_hosts
        self._sender = settings.email_from
        self._threads = trio.CapacityLimiter(AT_ONCE)

    async def deliver(self, mail: Mail | None) -> None:
        """With no mail it only signs in, which tries the settings."""
        try:
            await trio.to_thread.run_sync(self._converse, mail, abandon_on_cancel=True, limiter=self._threads)
        except OSError as error:
            raise _explained(error) from None

    def _converse(self, mail: Mail | None) -> None:
        tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with closing(self._connect(tls)) as smtp:
            smtp.ehlo_or_helo_if_needed()
            if not self._implicit_tls:
                self._secure(smtp, tls)
            if self._user:
                smtp.login(self._user, self._password)
            if mail:
                smtp.send_message(self._message(mail), to_addrs=[mail.to])
            # The mail has been accepted, and a failed goodbye must not get it sent again.
            with suppress(OSError):
                smtp.quit()

    def _connect(self, tls: ssl.SSLContext) -> smtplib.SMTP:
        if self._implicit_tls:
            return smtplib.SMTP_SSL(self._host, self._port, timeout=TIMEOUT_SECONDS, context=tls)
        return smtplib.SMTP(self._host, self._port, timeout=TIMEOUT_SECONDS)

    def _secure(self, smtp: smtplib.SMTP, tls: ssl.SSLContext) -> None:
        if smtp.has_extn("starttls"):
            smtp.starttls(context=tls)
        elif not (_on_this_machine(smtp) or (self._private and not self._user)):
            raise MailNotSent("The SMTP server offers no STARTTLS, so nothing was sent to it.")

    def _message(self, mail: Mail) -> EmailMessage:
        domain = parseaddr(self._sender)[1].rpartition("@")[2]
        message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
        message["From"], message["To"], message["Subject"] = self._sender, mail.to, mail.subject
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<{sha256(mail.idempotency_key.encode()).hexdigest()[:32]}@{domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(mail.text)
        return message


def _on_this_machine(smtp: smtplib.SMTP) -> bool:
    return smtp.sock is not None and ip_address(smtp.sock.getpeername()[0]).is_loopback


def _explained(error: OSError) -> MailNotSent:
    match error:
        case ssl.SSLCertVerificationError():
            return MailNotSent("The SMTP server's certificate could not be verified.")
        case smtplib.SMTPRecipientsRefused(recipients=recipients):
            return _refused("the recipient", next(iter(recipients.values()))[0])
        case smtplib.SMTPAuthenticationError(smtp_code=code):
            return _refused("the user name or password", code)
        case smtplib.SMTPResponseException(smtp_code=code):
            return _refused("the mail", code)
        case smtplib.SMTPException() if not isinstance(error, smtplib.SMTPServerDisconnected):
            return MailNotSent("The SMTP server does not support this login, or an address beyond ASCII.")
    return MailNotSent("The SMTP server could not be reached, or stopped answering.", SOON_SECONDS)


def _refused(what: str, code: int) -> MailNotSent:
    return MailNotSent(f"The SMTP server refused {what} ({code}).", None if code >= 500 else SOON_SECONDS)
