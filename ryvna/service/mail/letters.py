"""Mailing links. They start with the server's own URL, never one that a request's Host could steer."""

from collections.abc import Callable
from datetime import datetime, timedelta

import trio

from ryvna_storage import Transaction

from ...core.errors import not_found
from ...core.identity import accounts, links
from ...core.identity.mailed import Letter
from ...core.ids import digest
from ..failures import as_refusal
from ..service import Service
from ..throttle import too_many
from ..urls import server_url
from .mailer import Mail, Mailer

Ask = Callable[[Transaction, datetime, str], Letter | None]

MOST_WAITING = 100
VERIFICATIONS_A_DAY = 10

_WORDS: dict[links.Purpose, tuple[str, str]] = {
    "registration": ("Make your Ryvna account", "To make an account with this address"),
    "reset": ("Choose a new Ryvna password", "To choose a new password for your account, {handle}"),
    "verification": ("Confirm your address for Ryvna", "To use this address for the account {handle}"),
}


class Letters:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._by_network = service.throttle(10, 60)
        self._verifications = service.throttle(VERIFICATIONS_A_DAY, 24 * 3600)
        self._requests, self._requested = trio.open_memory_channel[tuple[Ask, str]](MOST_WAITING)

    def request(self, ask: Ask, email: str, network: str) -> None:
        """A stranger's request is only noted, so neither the answer nor its time depends on the address."""
        self._mailer()
        self._by_network.count(network, self._service.clock())
        try:
            self._requests.send_nowait((ask, accounts.checked_email(email)))
        except trio.WouldBlock:
            raise too_many("Many people are asking for links.", 1) from None

    def count_verification(self, account_id: str, email: str) -> None:
        """The limit on outstanding links is not enough here: an account can void its own, and ask again."""
        self._mailer()
        for key in (account_id, accounts.checked_email(email).lower()):
            self._verifications.count(key, self._service.clock())

    def send(self, letter: Letter) -> None:
        self._mailer().send_soon(self._written(letter))

    async def serve_requests(self) -> None:
        async for ask, email in self._requested:
            try:
                await self._serve(ask, email)
            except Exception as error:
                as_refusal(error)  # Logs it. Nobody is left to tell.

    async def _serve(self, ask: Ask, email: str) -> None:
        if letter := await self._service.write(lambda tx, now: ask(tx, now, email)):
            self.send(letter)

    def _written(self, letter: Letter) -> Mail:
        subject, aim = _WORDS[letter.purpose]
        hours = links.LIFETIMES[letter.purpose] // timedelta(hours=1)
        text = (
            f"{aim.format(handle=letter.handle)}, open this link:\n\n"
            f"{server_url(self._service.settings)}{letter.path}\n\n"
            f"It works once, for {hours} hours. If you did not ask for it, ignore this mail: nothing has changed.\n"
        )
        return Mail(letter.to, subject, text, digest(f"mail {letter.path}"))

    def _mailer(self) -> Mailer:
        if self._service.mailer is None:
            raise not_found("page", "This server sends no mail. Ask its operator for a link.")
        return self._service.mailer
