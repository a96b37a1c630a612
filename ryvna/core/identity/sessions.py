"""A browser's sign-in is a credential of the connection @owner."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from ryvna_storage import Transaction

from ..errors import invalid
from ..ids import digest
from . import connections, credentials
from .credentials import Credential, Holder
from .records import Actor

LIFETIME = timedelta(days=30)
FRESH = timedelta(minutes=10)


def begin(owner: Actor) -> str:
    """The secret for its cookie."""
    credential = replace(
        credentials.credential_for(owner.connection), kind="browser", expires_at=owner.now + LIFETIME
    )
    credentials.admit(Holder(credential, owner.connection, owner.account), owner.now)
    return credentials.issue(owner.tx, credential)


def require_fresh(credential: Credential, now: datetime) -> None:
    """The proof that is left to ask of a person with no password."""
    if credential.expires_at is None or credential.expires_at - LIFETIME + FRESH <= now:
        raise invalid(
            "This needs a sign-in from the last ten minutes. Sign out and in again, then repeat it."
        )


def end(tx: Transaction, secret: str) -> None:
    credential = credentials.CREDENTIALS.get(tx, (digest(secret),))
    if credential and credential.kind == "browser":
        credentials.withdraw(tx, digest(secret))


def end_all(owner: Actor) -> None:
    """Sign every browser out. A `begin` after this signs the present one in again."""
    renewed = replace(owner.connection, generation=owner.connection.generation + 1)
    owner.connection = connections.save(owner, renewed, "account.signed_out")
