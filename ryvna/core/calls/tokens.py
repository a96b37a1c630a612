"""Cursors and receipts: a few values and an expiry, signed, so that reading has nothing to write down.

The signature also covers the connection and a purpose, which the token does not carry: that keeps it
short enough for a model to copy.
"""

import secrets
from hashlib import blake2s
from hmac import compare_digest

from ryvna_storage import Key, Table, Transaction

from ..schema import SCHEMA
from .call import Call

LIFETIME_SECONDS = 24 * 60 * 60

_SECRETS: Table[tuple[str], bytes] = SCHEMA.table("secrets", bytes)


def signing_key(tx: Transaction) -> bytes:
    """The store's key, made on first use."""
    key = _SECRETS.get(tx, ("signing",))
    if key is None:
        key = secrets.token_bytes(32)
        _SECRETS.put(tx, ("signing",), key)
    return key


def sign(call: Call, purpose: str, values: Key) -> str:
    """`values` are whole numbers from zero up, and ids."""
    body = ".".join(map(str, (*values, int(call.now.timestamp()) + LIFETIME_SECONDS)))
    return f"{body}.{_signature(call, purpose, body)}"


def verify(call: Call, purpose: str, token: str) -> Key | None:
    """The values that `sign` was given, or None unless it made this very token and it is still good."""
    body, _, signature = token.rpartition(".")
    if not compare_digest(signature.encode(), _signature(call, purpose, body).encode()):
        return None
    *values, expiry = body.split(".")
    if int(expiry) <= call.now.timestamp():
        return None
    return tuple(int(value) if value.isdigit() else value for value in values)


def _signature(call: Call, purpose: str, body: str) -> str:
    signed = f"{call.connection.id} {len(purpose)} {purpose} {body}".encode()
    return blake2s(signed, key=call.runtime.signing_key, digest_size=12).hexdigest()
