import mimetypes
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta

# It ends up in a header, so it is plain ASCII on one line.
ContentType = Annotated[
    str, Meta(min_length=1, max_length=200, pattern=r"^[A-Za-z0-9.+_-]+/[A-Za-z0-9.+_-]+( *;[ -~]*)?$(?!\n)")
]

# Python's own table rather than the system's, so that every machine gives the same answer.
_BY_SUFFIX = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".toml": "application/toml",
    ".webp": "image/webp",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}
_TEXTUAL_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh")
_NEVER_READ_AS_TEXT = ("image/", "application/pdf")


def essence(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_textual(content_type: str) -> bool:
    plain = essence(content_type)
    return plain.startswith("text/") or plain.endswith(_TEXTUAL_ENDINGS)


def guess(name: str, is_utf8: bool) -> str:
    """The type that the name suggests. Readable text counts for more, since `.ts` and the like mislead."""
    guessed = _BY_SUFFIX.get(PurePosixPath(name).suffix.lower(), "application/octet-stream")
    if is_utf8 and not is_textual(guessed) and not guessed.startswith(_NEVER_READ_AS_TEXT):
        return "text/plain"
    return guessed
