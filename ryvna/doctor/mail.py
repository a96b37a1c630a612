"""The mail settings, tried as far as is possible without sending any."""

from collections.abc import Iterator

import trio

from ..service import urls
from ..service.mail.mailer import MailNotSent
from ..service.mail.smtp import Smtp
from ..service.settings import Settings
from .findings import Finding, ok, problem

_SECONDS = 10


def mail(settings: Settings) -> Iterator[Finding]:
    if settings.smtp_url:
        yield trio.run(_sign_in, settings)
    elif settings.resend_api_key:
        yield ok("mail", "It goes through Resend. The key was not tried, since that would send a mail.")
    elif urls.running_server_sends_mail(settings):
        yield ok("mail", "The running server sends it. To try its settings, run doctor with its variables.")
    else:
        yield ok("mail", "It is off. `ryvna account reset-password` lets people back in.")


async def _sign_in(settings: Settings) -> Finding:
    advice = "Check RYVNA_SMTP_URL: smtp:// is for port 587, and smtps:// for 465."
    with trio.move_on_after(_SECONDS):
        try:
            await Smtp(settings).deliver(None)
        except MailNotSent as error:
            return problem("mail", error.message, advice)
        return ok("mail", "The SMTP server accepts these settings. No mail was sent.")
    return problem("mail", f"The SMTP server did not answer in {_SECONDS} seconds.", advice)
