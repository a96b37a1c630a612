"""Limits as people write them: `10 GiB`, `500 MB` or `100,000`."""

import re
from decimal import Decimal

from ....core.errors import invalid

_UNITS = {
    "TiB": 2**40,
    "TB": 10**12,
    "GiB": 2**30,
    "GB": 10**9,
    "MiB": 2**20,
    "MB": 10**6,
    "KiB": 2**10,
    "kB": 10**3,
    "B": 1,
}
_BYTES_IN = {unit.lower(): size for unit, size in _UNITS.items()}
# A comma only parts thousands, so that "1,5 GB" is refused rather than read as 15.
_WHOLE = r"[0-9]{1,16}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5}"
_SIZE = re.compile(rf"((?:{_WHOLE})(?:\.[0-9]{{1,9}})?) ?({'|'.join(_BYTES_IN)})")


def show_size(size: int) -> str:
    """Exactly, so that a form which is saved untouched changes nothing."""
    if size == 0:
        return "0"
    unit = next(unit for unit, each in _UNITS.items() if size >= each and size * 100 % each == 0)
    return f"{Decimal(size) / _UNITS[unit]:,f} {unit}"


def read_size(written: str, what: str) -> int:
    if written == "0":
        return 0
    if match := _SIZE.fullmatch(" ".join(written.lower().split())):
        return int(Decimal(match[1].replace(",", "")) * _BYTES_IN[match[2]])
    raise invalid(f"{what} needs a size with its unit, such as 500 MB or 1.5 GiB.")


def read_count(written: str, what: str) -> int:
    if not re.fullmatch(_WHOLE, written):
        raise invalid(f"{what} needs a whole number, such as 50 or 100,000.")
    return int(written.replace(",", ""))
