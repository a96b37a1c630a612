"""Making another tool's note fit the limits without losing any of it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from ..errors import invalid
from ..limits import MEMORY_CHARACTERS, TAG_CHARACTERS, TAGS, TITLE_CHARACTERS
from ..memory.changes import text_of
from ..memory.records import Text

# Best first, each with how much of it stays with the text before.
_BOUNDARIES = (("\n#", 1), ("\n\n", 2), ("\n", 1), (". ", 2), ("。", 1), (" ", 1))
_ROOM_FOR_NUMBER = len(" (99999/99999)")


def texts(content: str, title: str | None, tags: Sequence[str]) -> list[Text]:
    """One text, or numbered parts. A title or tag that is over its limit moves into the content."""
    whole = text_of(content, title, tags)
    title = whole.title
    kept = tuple(tag for tag in whole.tags if len(tag) <= TAG_CHARACTERS)[:TAGS]
    if others := [tag for tag in whole.tags if tag not in kept]:
        content = f"{content}\n\nTags: {', '.join(others)}"
    longest = TITLE_CHARACTERS - _ROOM_FOR_NUMBER
    if title and len(title) > (TITLE_CHARACTERS if len(content) <= MEMORY_CHARACTERS else longest):
        content, title = f"{title}\n\n{content}", f"{title[: longest - 1]}…"
    if len(content) <= MEMORY_CHARACTERS:
        return [Text(content, title, kept)]
    parts = list(filter(str.strip, _parts(content)))
    return [
        Text(part, f"{title or 'Part'} ({number}/{len(parts)})", kept) for number, part in enumerate(parts, 1)
    ]


def past(moment: datetime, now: datetime) -> datetime:
    """A time in the future would stay on top of every list, so it becomes the present."""
    try:
        return min(moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC), now)
    except OverflowError:
        raise invalid("Its time is out of range.") from None


def _parts(content: str) -> Iterator[str]:
    start = 0
    while len(content) - start > MEMORY_CHARACTERS:
        half, end = start + MEMORY_CHARACTERS // 2, start + MEMORY_CHARACTERS
        found = ((content.rfind(mark, half, end), staying) for mark, staying in _BOUNDARIES)
        stop = next((at + staying for at, staying in found if at >= 0), end)
        yield content[start:stop]
        start = stop
    yield content[start:]
