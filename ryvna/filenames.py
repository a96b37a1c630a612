"""A stored file's name is any text. This makes it safe on any disk, for downloads and exports alike."""

import os
import re

# Separators, what Windows forbids, and characters that control or reorder text.
_UNSAFE = re.compile('[/\\\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_LONGEST_NAME_BYTES = 255


def local_name(stored: str) -> str:
    """One plain name, which is not hidden and which no command takes for an option."""
    name = _UNSAFE.sub("_", stored).rstrip(". ")
    if not name or name.startswith((".", "-", "~", " ")) or _WINDOWS_DEVICE.match(name):
        name = f"_{name}"
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    if len(suffix) > 16:
        stem, suffix = name, ""
    room = _LONGEST_NAME_BYTES - len(suffix.encode())
    return stem.encode()[:room].decode(errors="ignore") + suffix
