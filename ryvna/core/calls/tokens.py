"""Cursors, receipts and tickets: a few values and an expiry, signed, so that nothing is written down.

The signature also covers a purpose, which the token does not carry: that keeps it
short enough for a model to copy.
"""

import secrets
from datetime import datetime, timedelta
from hashlib import blake2s
from hmac import compare_digest

from ryvna_storage import Key, Table, Transaction

from ..schema import SCHEMA
from .call import Call

LIFETIME = timedelta(hours=24)

_SECRETS: Table[tuple[str], bytes] = SCHEMA.table("secrets", bytes)


def signing_key(tx: Transaction) -> bytes:
    """The store's key, made on first use."""
    key = _SECRETS.get(tx, ("signing",))
    if key is None:
        key = secrets.token_bytes(32)
        _SECRETS.put(tx, ("signing",), key)
    return key


def discard_signing_key(tx: Transaction) -> None:
    _SECRETS.delete(tx, ("signing",))


def sign(call: Call, purpose: str, values: Key) -> str:
    """A token for this connection alone, good for a day."""
    return seal(call.runtime.signing_key, f"{call.connection.id} {purpose}", values, call.now + LIFETIME)


def verify(call: Call, purpose: str, token: str) -> Key | None:
    return unseal(call.runtime.signing_key, f"{call.connection.id} {purpose}", token, call.now)


def seal(key: bytes, purpose: str, values: Key, until: datetime) -> str:
    """`values` are whole numbers from zero up, and ids."""
    body = ".".join(map(str, (*values, int(until.timestamp()))))
    return f"{body}.{_signature(key, purpose, body)}"


def unseal(key: bytes, purpose: str, token: str, now: datetime) -> Key | None:
    """The values that `seal` was given, or None unless it made this very token and it is still good."""
    body, _, signature = token.rpartition(".")
    if not compare_digest(signature.encode(), _signature(key, purpose, body).encode()):
        return None
    *values, expiry = body.split(".")
    if int(expiry) <= now.timestamp():
        return None
    return tuple(int(value) if value.isdigit() else value for value in values)


def _signature(key: bytes, purpose: str, body: str) -> str:
    return blake2s(f"{len(purpose)} {purpose} {body}".encode(), key=key, digest_size=12).hexdigest()
