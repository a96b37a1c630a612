"""The keys of the index, and its sets as arrays."""

from functools import lru_cache
from hashlib import blake2s

import numpy as np
from numpy.typing import NDArray

from ryvna_storage import Sets, Transaction

Numbers = NDArray[np.int64]


@lru_cache(1024)
def prefix(account_id: str) -> bytes:
    """What an account's keys start with. It is short, since a set is read with its key beside every value."""
    return blake2s(account_id.encode(), digest_size=6).digest()


def read_rows(tx: Transaction, sets: Sets, key: bytes) -> Numbers:
    """A row for each of the key's values, and in it the value's big-endian 64-bit numbers."""
    packed = sets.packed(tx, key)
    step = len(key) + sets.value_bytes
    shape = (len(packed) // step, sets.value_bytes // 8)
    return np.ndarray(shape, ">i8", packed[len(key) :], strides=(step, 8)).astype(np.int64)
