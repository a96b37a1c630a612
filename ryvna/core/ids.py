"""Names that the server makes up: ids, secrets, and the digests that stand for text in keys."""

import hashlib
import random
import secrets
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def new_id(kind: str) -> str:
    """An id grants nothing, so it need only be unique. Time comes first to keep new keys on few pages."""
    return f"{kind}_{time.time_ns() // 1000:013x}{random.getrandbits(28):07x}"


def new_secret(prefix: str) -> str:
    return prefix + secrets.token_hex(24)


def digest(text: str) -> str:
    """What is stored in place of a secret, and what a key holds in place of a user's text."""
    return hashlib.blake2s(text.encode(), digest_size=20).hexdigest()


def microseconds(moment: datetime) -> int:
    """A time as part of a key."""
    return max(0, (moment - _EPOCH) // _MICROSECOND)
