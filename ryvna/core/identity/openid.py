"""People as an OpenID provider knows them. Only issuer and subject say who someone is, never an address."""

from datetime import datetime

import msgspec

from ryvna_storage import Record, Table, Transaction

from .. import activity
from ..errors import Code, RyvnaError, invalid, not_found
from ..ids import digest
from ..schema import SCHEMA
from . import accounts, joining, passwords, sessions
from .links import Link
from .records import ACCOUNTS, Actor, as_owner

PER_ACCOUNT = 10


class Proof(msgspec.Struct, frozen=True):
    """What a provider has just vouched for."""

    issuer: str
    subject: str
    email: str
    email_verified: bool

    @property
    def id(self) -> str:
        return digest(f"{len(self.issuer)} {self.issuer} {self.subject}")


class Identity(Record, frozen=True):
    id: str
    issuer: str
    # For its owner to recognise it by.
    label: str
    linked_at: datetime


IDENTITIES: Table[tuple[str, str], Identity] = SCHEMA.table("openid_identities", Identity)
HOLDERS: Table[tuple[str], str] = SCHEMA.table("openid_holders", str)


def holder(tx: Transaction, now: datetime, proof: Proof) -> Actor | None:
    account_id = HOLDERS.get(tx, (proof.id,))
    return as_owner(tx, now, ACCOUNTS.require(tx, (account_id,))) if account_id else None


def of_account(owner: Actor) -> list[Identity]:
    return sorted(IDENTITIES.scan(owner.tx, (owner.account.id,)), key=lambda each: each.linked_at)


def link(owner: Actor, proof: Proof) -> None:
    account_id = HOLDERS.get(owner.tx, (proof.id,))
    if account_id == owner.account.id:
        return
    if account_id:
        raise RyvnaError(
            Code.NAME_EXISTS, "That sign-in belongs to another account here. Unlink it there first."
        )
    if len(of_account(owner)) >= PER_ACCOUNT:
        raise RyvnaError(
            Code.QUOTA_EXCEEDED, f"An account can link {PER_ACCOUNT} sign-ins. Unlink one first."
        )
    identity = Identity(proof.id, proof.issuer, proof.email or proof.subject, owner.now)
    IDENTITIES.put(owner.tx, (owner.account.id, identity.id), identity)
    HOLDERS.put(owner.tx, (identity.id,), owner.account.id)
    activity.record(owner, "account.sign_in_linked", owner.account.id)


def is_last_way_in(owner: Actor, identity: Identity, issuer: str) -> bool:
    """Only identities at `issuer`, the provider that is set up now, can still sign in."""
    working = [each for each in of_account(owner) if each.issuer == issuer]
    return working == [identity] and passwords.hash_of(owner.tx, owner.account.id) is None


def unlink(owner: Actor, identity_id: str, issuer: str) -> None:
    """Whoever held it is out: every browser is signed out."""
    identity = next((each for each in of_account(owner) if each.id == identity_id), None)
    if identity is None:
        raise not_found("sign-in", "Reload the page.")
    if is_last_way_in(owner, identity, issuer):
        raise invalid("This is your only way to sign in. Set a password or link another first.")
    IDENTITIES.delete(owner.tx, (owner.account.id, identity.id))
    HOLDERS.delete(owner.tx, (identity.id,))
    sessions.end_all(owner)
    activity.record(owner, "account.sign_in_unlinked", owner.account.id)


def admission(
    tx: Transaction, now: datetime, proof: Proof, invitation: str, open_registration: bool
) -> Link | None:
    """Refuse a newcomer who may not make an account. Returns the link that admits them, if one does."""
    if HOLDERS.get(tx, (proof.id,)):
        raise RyvnaError(Code.NAME_EXISTS, "That sign-in already has an account here. Sign in again.")
    admitting = joining.admission(tx, now, invitation, open_registration) if invitation else None
    if admitting is None and (not open_registration or joining.needs_setup(tx)):
        raise _no_account("Otherwise, ask this server's administrator for an invitation.")
    if admitting is None and not proof.email_verified:
        raise _no_account("To make a new one, first have the provider verify your e-mail address.")
    # Only someone who has proved an address is told that it has an account.
    settled = settled_email(proof, admitting)
    if settled and accounts.with_email(tx, settled):
        raise RyvnaError(
            Code.NAME_EXISTS,
            "An account here already has your e-mail address. Sign in to it as before, and link this sign-in "
            "in Settings.",
        )
    return admitting


def settled_email(proof: Proof, admitting: Link | None) -> str | None:
    """The address that the invitation or the provider vouches for. Without one, the newcomer types theirs."""
    return (admitting and admitting.email) or (proof.email if proof.email_verified else None)


def join(
    tx: Transaction,
    now: datetime,
    proof: Proof,
    admitting: Link | None,
    handle: str,
    typed_email: str,
    name: str,
) -> Actor:
    """`admitting` is what `admission` gave in this same transaction."""
    settled = settled_email(proof, admitting)
    email, verified = settled or typed_email, settled is not None
    if admitting:
        owner = joining.join(tx, now, admitting, handle, email, name, verified=verified)
    else:
        owner = as_owner(tx, now, accounts.create(tx, now, handle, email, name, False, verified))
    link(owner, proof)
    return owner


def _no_account(advice: str) -> RyvnaError:
    return RyvnaError(
        Code.NOT_FOUND,
        "No account here is linked to that sign-in. If you have an account, sign in to it as before, and link "
        f"this sign-in in Settings. {advice}",
    )
