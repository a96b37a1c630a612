"""Importing a capability declares its tables and operations. This is the list of them all."""

from . import backups
from .calls.operation import DECLARED, Operation
from .contacts import reading as contact_reading
from .contacts import writing as contact_writing
from .files import reading, saving, sharing, text_pages, trash, uploads
from .gateway import states
from .identity import links, openid, pairing, passwords, profile
from .importing import files as imported_files
from .memory import operations as memory
from .messages import direct_read, direct_send, directory, listening
from .oauth import codes
from .schema import SCHEMA

__all__ = ["OPERATIONS", "SCHEMA"]

# In the order that clients are shown their tools.
_CAPABILITIES = (
    (profile, pairing, codes, memory),
    (links, openid, passwords, states, backups),
    (directory, direct_send, direct_read, listening),
    (contact_writing, contact_reading),
    (saving, uploads, reading, text_pages, trash, sharing, imported_files),
)

OPERATIONS: dict[str, Operation] = {
    name: operation
    for modules in _CAPABILITIES
    for module in modules
    for name, operation in DECLARED.items()
    if operation.run.__module__ == module.__name__
}
