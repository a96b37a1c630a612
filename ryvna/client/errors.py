class ClientError(Exception):
    """A failure, as one line for a person. If the server refused, `code` is the name that it gave."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(f"{message} ({code})" if code else message)
        self.code = code


class PassingError(ClientError):
    """A failure that may be gone at the next try."""

    def __init__(self, message: str, code: str | None = None, retry_after_seconds: float = 0) -> None:
        super().__init__(message, code)
        self.retry_after_seconds = retry_after_seconds
