"""Every way a call can be refused."""

from enum import Enum
from typing import Any


class Code(Enum):
    """A stable name, its HTTP status, and what it means."""

    INVALID_ARGUMENT = 400, "An argument is missing, unknown or of the wrong type."
    INVALID_CURSOR = 400, "The cursor is altered, over a day old, or from another connection or query."
    INVALID_RECEIPT = 400, "The receipt is altered, over a day old, or from another connection or inbox."
    UNSUPPORTED_FILE_OPERATION = 400, "The file is not UTF-8 text."
    UPLOAD_MISMATCH = 400, "The bytes differ from the size or hash that the upload was begun with."
    AUTH_REQUIRED = 401, "No credential was sent."
    INVALID_CREDENTIAL = 401, "The credential is unknown, expired or replaced."
    CONNECTION_REVOKED = 401, "The owner revoked this connection."
    INSUFFICIENT_SCOPE = 403, "The connection lacks the operation's scope."
    ACCOUNT_SUSPENDED = 403, "An administrator suspended the account."
    APPROVAL_DENIED = 403, "The owner denied this call of a gateway tool, or its tier is t4."
    ORIGIN_NOT_ALLOWED = 403, "A page of another site made the request."
    NOT_FOUND = 404, "There is no such thing, or it is someone else's."
    METHOD_NOT_ALLOWED = 405, "The path exists, but not for this HTTP method."
    VERSION_CONFLICT = 409, "The thing changed since it was read. `details` has its current version."
    IDEMPOTENCY_CONFLICT = 409, "The idempotency key was already used with other arguments."
    ACK_GAP = 409, "An earlier page has not been acknowledged."
    NAME_EXISTS = 409, "The name is taken."
    UPLOAD_INCOMPLETE = 409, "The upload's bytes have not arrived."
    AMBIGUOUS_RECIPIENT = 409, "Several connections have that label. `details` lists them."
    RECIPIENT_UNAVAILABLE = 409, "The recipient is revoked, expired or lacks a message scope."
    REPLY_DEPTH_EXCEEDED = 409, "The reply would be more than eight deep."
    RECEIVER_BUSY = 409, "Another receiver holds the lease."
    RECEIVER_LEASE_REQUIRED = 409, "A receiver holds the lease, and the call did not name it."
    RECEIVER_LEASE_EXPIRED = 409, "The lease ran out, or the server restarted."
    QUOTA_EXCEEDED = 409, "The account has reached one of its limits."
    APPROVAL_PENDING = 409, "The call of a gateway tool waits for the owner. Repeat it once they approve."
    ENDPOINT_MOVED = 410, "The server has a new URL, which `details` gives."
    TOO_LARGE = 413, "The request or one of its arguments is over its limit."
    RANGE_NOT_SATISFIABLE = 416, "The range lies beyond the end of the file."
    HOST_NOT_ALLOWED = 421, "The server does not answer to that host name."
    RATE_LIMITED = 429, "Too many calls. `retry_after_seconds` says when to try again."
    INTERNAL = 500, "A fault in the server. Its log has the details."
    DATA_DAMAGED = 500, "Stored data failed its checksum and was not served."
    UPSTREAM_UNAVAILABLE = 502, "A server that Ryvna relies on did not answer properly."
    STORAGE_FULL = 507, "The server's disk is full."

    def __init__(self, status: int, meaning: str) -> None:
        self.status = status
        self.meaning = meaning


class RyvnaError(Exception):
    """A refusal. Its message says what to do next."""

    def __init__(
        self,
        code: Code,
        message: str,
        details: dict[str, Any] | None = None,
        retry_after_seconds: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details
        self.retry_after_seconds = retry_after_seconds


def invalid(message: str) -> RyvnaError:
    return RyvnaError(Code.INVALID_ARGUMENT, message)


def not_found(thing: str, advice: str) -> RyvnaError:
    """The same words for what is missing and what is someone else's, so the id is never repeated."""
    return RyvnaError(Code.NOT_FOUND, f"No such {thing}. {advice}")
