"""Mail by Resend's HTTP API."""

import re

import httpx2
import msgspec
import trio

from ...core.errors import RyvnaError
from ..outbound import Outbound
from ..settings import Settings
from .mailer import SOON_SECONDS, Mail, MailNotSent

_QUOTA_SECONDS = {"daily_quota_exceeded": 3600, "monthly_quota_exceeded": 24 * 3600}
# Two requests a second, the lowest rate that Resend has documented.
_USUAL_PAUSE_SECONDS = 0.5


class _Problem(msgspec.Struct):
    name: str


class Resend:
    def __init__(self, settings: Settings, outbound: Outbound) -> None:
        self._settings = settings
        self._outbound = outbound
        self._turn = trio.Lock()
        self._free_at = 0.0

    async def deliver(self, mail: Mail) -> None:
        """One at a time and within Resend's rate, so that a burst does not use up its attempts."""
        async with self._turn:
            await trio.sleep_until(self._free_at)
            response = await self._post(mail)
            self._free_at = trio.current_time() + _pause_after(response)
        if not response.is_success:
            raise _explained(response)

    async def _post(self, mail: Mail) -> httpx2.Response:
        settings = self._settings
        body = {"from": settings.email_from, "to": [mail.to], "subject": mail.subject, "text": mail.text}
        headers = {
            "authorization": f"Bearer {settings.resend_api_key}",
            "content-type": "application/json",
            "idempotency-key": mail.idempotency_key,
        }
        try:
            return await self._outbound.fetch(
                "POST",
                f"{settings.resend_url.rstrip('/')}/emails",
                headers=headers,
                content=msgspec.json.encode(body),
                trusted=True,
            )
        except RyvnaError as error:
            raise MailNotSent(error.message, SOON_SECONDS) from None


def _pause_after(response: httpx2.Response) -> float:
    left, reset = (response.headers.get(f"ratelimit-{name}", "") for name in ("remaining", "reset"))
    if not re.fullmatch(r"[0-9]{1,6} [0-9]{1,6}", f"{left} {reset}"):
        return _USUAL_PAUSE_SECONDS
    return 0 if int(left) else min(int(reset), SOON_SECONDS)


def _explained(response: httpx2.Response) -> MailNotSent:
    status, name = response.status_code, _problem_name(response)
    message = f"Resend refused the mail ({f'{status} {name}'.strip()})."
    if name in _QUOTA_SECONDS:
        return MailNotSent(message, _QUOTA_SECONDS[name])
    if status == 429 or status >= 500 or name == "concurrent_idempotent_requests":
        asked = response.headers.get("retry-after", "")
        return MailNotSent(message, int(asked) if re.fullmatch(r"[0-9]{1,6}", asked) else SOON_SECONDS)
    return MailNotSent(message)


def _problem_name(response: httpx2.Response) -> str:
    try:
        name = msgspec.json.decode(response.content, type=_Problem).name
    except ValueError:
        return ""
    return name if re.fullmatch(r"[a-z_]{1,64}", name) else ""
