"""Dates as tools and people write them. One that could mean two days is refused."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

# 202403251430 and 20240325143000 are spelled out, as in a Zettelkasten.
_EPOCH = re.compile(r"(?!(?:19|20)\d{10}(?:\d\d)?$)\d{9,}(\.\d*)?")
_COMPACT = re.compile(r"^(\d{8})(\d{4}|\d{6})$")
_YEAR_FIRST = re.compile(r"\d{4}\D")
# JavaScript's "GMT+0200 (Central European Summer Time)", whose sign dateutil would reverse.
_SCRIPT_ZONE = re.compile(r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?")
# Two defaults that share nothing show whether a part of the date was left out.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001
_ADVICE = "Write it as year-month-day, such as 2024-03-25 or 2024-03-25T14:30:00+01:00."


class _Unclear(Exception):
    pass


def moment(value: object) -> datetime | None:
    """In UTC, which is also what a time with no zone is taken to be."""
    spelled = "" if value is None else str(value).strip()
    if not spelled:
        return None
    try:
        found = _from_epoch(float(spelled)) if _EPOCH.fullmatch(spelled) else _from_text(spelled)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except _Unclear as cause:
        raise ValueError(f"The date {spelled!r} is ambiguous: {cause}. {_ADVICE}") from None
    except (ValueError, ArithmeticError, OSError):
        raise ValueError(f"{spelled[:60]!r} is not a date. {_ADVICE}") from None


def _from_epoch(count: float) -> datetime:
    # Milli-, micro- and nanoseconds: as seconds, each would lie past the year 5000.
    per_second = next((unit for unit in (1, 1e3, 1e6) if count / unit < 1e11), 1e9)
    return datetime.fromtimestamp(count / per_second, UTC)


def _from_text(spelled: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(_COMPACT.sub(r"\1T\2", spelled))
    if len(spelled) > 100 or spelled.replace(".", "", 1).isdigit():
        raise ValueError
    spelled = _SCRIPT_ZONE.sub(r"\1", spelled)
    one = parser.parse(spelled, default=_DEFAULTS[0], tzinfos=_zone)
    if one != parser.parse(spelled, default=_DEFAULTS[1], tzinfos=_zone):
        raise _Unclear("it lacks a day, month or year")
    if not _YEAR_FIRST.match(spelled) and one != parser.parse(spelled, dayfirst=True, tzinfos=_zone):
        raise _Unclear("either the day or the month could come first")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise _Unclear(f"{name} does not say how far from UTC it is")
    return timezone(timedelta(seconds=offset or 0))
