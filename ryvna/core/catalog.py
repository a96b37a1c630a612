"""Importing a capability declares its tables and operations. This is the list of them all."""

from .calls.operation import DECLARED, Operation
from .files import reading, saving, trash
from .identity import accounts, credentials, profile
from .memory import operations
from .messages import direct_read, direct_send, directory, listening
from .schema import SCHEMA

__all__ = ["OPERATIONS", "SCHEMA"]

# In the order that clients are shown their tools.
_CAPABILITIES = (
    accounts,
    credentials,
    profile,
    operations,
    directory,
    direct_send,
    direct_read,
    listening,
    saving,
    reading,
    trash,
)

OPERATIONS: dict[str, Operation] = {
    name: operation
    for module in _CAPABILITIES
    for name, operation in DECLARED.items()
    if operation.run.__module__ == module.__name__
}
