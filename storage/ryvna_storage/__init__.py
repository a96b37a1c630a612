"""Typed, checksummed LMDB tables. The group-commit writer is in `ryvna_storage.writer`."""

from .errors import Damaged, StoreError, StoreFull, StoreMissing
from .schema import Schema
from .sets import Sets
from .store import Store
from .table import Key, Record, Table
from .transaction import Transaction

__all__ = [
    "Damaged",
    "Key",
    "Record",
    "Schema",
    "Sets",
    "Store",
    "StoreError",
    "StoreFull",
    "StoreMissing",
    "Table",
    "Transaction",
]
