import errno
import logging

from ryvna_blobs import BlobDamaged
from ryvna_storage import Damaged, StoreFull

from ..core.errors import Code, RyvnaError

log = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def as_refusal(error: Exception) -> RyvnaError:
    """What a caller is told about an exception. Whatever is not their doing goes to the log."""
    if isinstance(error, RyvnaError):
        return error
    if isinstance(error, Damaged | BlobDamaged):
        log.error("%s", error)
        return RyvnaError(Code.DATA_DAMAGED, "Stored data is damaged. Ask the operator to run `ryvna check`.")
    if isinstance(error, StoreFull) or (isinstance(error, OSError) and error.errno in _NO_ROOM):
        log.error("%s", error)
        return RyvnaError(
            Code.STORAGE_FULL, "The server's disk is full. Nothing was saved; tell the operator."
        )
    log.error("A call failed", exc_info=error)
    return RyvnaError(Code.INTERNAL, "The server failed. Try again, with the same idempotency_key if any.")
