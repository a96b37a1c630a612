"""A code carries a person's consent to the client. Redeeming it makes the connection."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from ryvna_storage import Record, Table, Transaction

from ..errors import invalid
from ..expiry import Expiry
from ..identity import connections, credentials
from ..identity.credentials import Credential
from ..identity.records import CONNECTIONS, Actor
from ..ids import digest, new_secret
from ..schema import SCHEMA
from . import clients, consent, grants
from .clients import Client

LIFETIME = timedelta(minutes=1)


class Terms(Record, frozen=True):
    """What the token request must match."""

    client_id: str
    # None if the client left it out, having only one.
    redirect_uri: str | None
    code_challenge: str
    public_url: str


class Code(Record, frozen=True):
    digest: str
    terms: Terms
    # That of @owner, so that a suspension or a change of password ends the code too.
    given_by: Credential
    label: str
    scopes: tuple[str, ...]
    # The connection that it is to reconnect or, once redeemed, that it gave access to.
    target: Credential | None
    redeemed: bool = False


CODES: Table[tuple[str], Code] = SCHEMA.table("oauth_codes", Code)
_EXPIRY = Expiry.of_records("oauth code", CODES)


def issue(
    owner: Actor, client: Client, terms: Terms, scopes: tuple[str, ...], label: str, reconnect_id: str | None
) -> str:
    """Whatever would stop the connection is refused now, while the person is there to read why."""
    existing = {each.id: each for each in consent.reconnectable(owner)}.get(reconnect_id or "")
    if reconnect_id and existing is None:
        raise invalid("That connection cannot be reconnected. Choose another, or make a new one.")
    if existing is None or existing.state(owner.now) == "expired":
        connections.require_room(owner)
    secret, until = new_secret("ryvna_code_"), owner.now + LIFETIME
    code = Code(
        digest(secret),
        terms,
        replace(credentials.credential_for(owner.connection), expires_at=until),
        existing.label if existing else connections.checked_label(label),
        scopes,
        credentials.credential_for(existing) if existing else None,
    )
    CODES.put(owner.tx, (code.digest,), code)
    _EXPIRY.schedule(owner.tx, until, code.digest)
    clients.keep(owner.tx, client, until)
    return secret


def find(tx: Transaction, now: datetime, secret: str, client_id: str, public_url: str) -> Code | None:
    """Also one that was redeemed, so that a replay is judged like any request before it has an effect."""
    code = CODES.get(tx, (digest(secret),))
    if code is None or (code.terms.client_id, code.terms.public_url) != (client_id, public_url):
        return None
    if code.target:
        connection = CONNECTIONS.get(tx, (code.target.account_id, code.target.connection_id))
        if not connection or connection.revoked_at or connection.generation != code.target.generation:
            return None
    return code if grants.works(tx, now, code.given_by) else None


def redeem(tx: Transaction, now: datetime, code: Code, client: Client) -> grants.Tokens | None:
    """None for a replay: two parties hold the code and its verifier, so what it gave is taken back."""
    if code.redeemed and code.target:
        grants.end(tx, now, code.target)
        return None
    holder = credentials.holder_of(tx, code.given_by)
    owner, until = Actor(tx, now, holder.account, holder.connection), now + grants.IDLE_TERM
    if code.target:
        connection = connections.reconnect(owner, code.target.connection_id, code.scopes, until, "oauth")
    else:
        connection = connections.create(owner, code.label, code.scopes, until, "oauth")
    CODES.put(tx, (code.digest,), replace(code, target=credentials.credential_for(connection), redeemed=True))
    return grants.begin(tx, now, connection, client, code.terms.public_url)
