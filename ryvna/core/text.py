"""Rules for the short texts that people choose, such as labels and names."""

import unicodedata

from .errors import invalid


def folded(text: str) -> str:
    """The text without its differences of case and spacing, for comparing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def one_line(text: str, what: str, longest: int) -> str:
    line = " ".join(text.split())
    if not line or len(line) > longest or any(unicodedata.category(c) in ("Cc", "Cs") for c in line):
        raise invalid(f"{what} has 1 to {longest} characters, none of them a control character.")
    return line
