"""A browser's sign-in is a credential of the connection @owner."""

from datetime import timedelta

from msgspec.structs import replace

from . import connections, credentials
from .credentials import Holder
from .records import Actor

LIFETIME = timedelta(days=30)


def begin(owner: Actor) -> str:
    """The secret for its cookie."""
    credential = replace(
        credentials.credential_for(owner.connection), kind="browser", expires_at=owner.now + LIFETIME
    )
    credentials.admit(Holder(credential, owner.connection, owner.account), owner.now)
    return credentials.issue(owner.tx, credential)


def end_all(owner: Actor) -> None:
    """Sign every browser out. A `begin` after this signs the present one in again."""
    renewed = replace(owner.connection, generation=owner.connection.generation + 1)
    owner.connection = connections.save(owner, renewed, "account.signed_out")
