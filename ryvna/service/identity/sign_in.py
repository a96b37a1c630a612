"""Checking passwords, such that a flood of guesses can neither fill memory nor keep the owner out.

A limit on an account would let a stranger lock it. So strangers are counted by where they come from, and
share one lane. Those who have shown who they are have an allowance and a lane that no stranger can use up.
"""

from datetime import datetime, timedelta

from ryvna_storage import Transaction

from ...core.calls import tokens
from ...core.errors import Code, RyvnaError
from ...core.identity import accounts, passwords, sessions
from ...core.identity.records import ACCOUNTS, as_owner
from ..service import Service
from ..throttle import Throttle, too_many
from . import hashing

ATTEMPTS = 10
REFILL_SECONDS = 20
DEVICE_LIFETIME = timedelta(days=365)


class SignIns:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._by_network = service.throttle(ATTEMPTS, REFILL_SECONDS)
        self._by_account = service.throttle(ATTEMPTS, REFILL_SECONDS)
        self._strangers, self._known = hashing.Lane(), hashing.Lane()

    async def sign_in(self, email: str, password: str, network: str, device: str) -> tuple[str, str]:
        """The account's id, and the secret of a new browser sign-in."""
        service = self._service
        with service.store.read() as tx:
            account = accounts.with_email(tx, email)
            account_id = account.id if account else ""
            stored = passwords.hash_of(tx, account_id)
        if tokens.unseal(service.runtime.signing_key, "device", device, service.clock()) == (account_id,):
            lane = self._known_lane(account_id)
        else:
            lane = self._counted(self._by_network, network, self._strangers)
        if not await lane.run(lambda: hashing.matches(stored, password)):
            raise _wrong()

        def begin(tx: Transaction, now: datetime) -> str:
            if passwords.hash_of(tx, account_id) != stored:
                raise _wrong()
            return sessions.begin(as_owner(tx, now, ACCOUNTS.require(tx, (account_id,))))

        return account_id, await service.write(begin)

    def device_token(self, account_id: str) -> str:
        """Shows that a browser has signed in to the account before. It opens nothing."""
        service = self._service
        until = service.clock() + DEVICE_LIFETIME
        return tokens.seal(service.runtime.signing_key, "device", (account_id,), until)

    async def hash(self, password: str, holder: str) -> str:
        """Only for the holder of a sign-in or a good link, which `holder` names."""
        passwords.checked(password)
        return await self._known_lane(holder).run(lambda: hashing.hash_password(password))

    async def matches(self, password_hash: str, password: str, holder: str) -> bool:
        return await self._known_lane(holder).run(lambda: hashing.matches(password_hash, password))

    def _known_lane(self, holder: str) -> hashing.Lane:
        return self._counted(self._by_account, holder, self._known)

    def _counted(self, throttle: Throttle, key: str, lane: hashing.Lane) -> hashing.Lane:
        try:
            throttle.count(key, self._service.clock())
        except RyvnaError as refusal:
            raise too_many("There have been too many attempts.", refusal.retry_after_seconds or 1) from None
        return lane


def _wrong() -> RyvnaError:
    return RyvnaError(Code.INVALID_CREDENTIAL, "That e-mail address and password do not match.")
