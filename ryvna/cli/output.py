"""What commands print: text for people, or with --json one value for scripts."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

# Control characters other than tab and newline, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Other people's text, with nothing left in it that a terminal would act on."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def report(as_json: bool, data: Any, text: str) -> None:
    click.echo(json.dumps(data, indent=2, default=_rfc3339) if as_json else printable(text))


def report_rows(
    as_json: bool, rows: Sequence[Mapping[str, Any]], columns: Sequence[str], if_empty: str
) -> None:
    report(as_json, rows, table(rows, columns) if rows else if_empty)


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    lines = [[name.replace("_", " ").upper() for name in columns]]
    lines += [[_cell(row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@contextmanager
def progress_bar(label: str, *, in_bytes: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """It is told how much is done, and of how much if that is known."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    sizes = progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn()
    columns = progress.BarColumn(), *(sizes if in_bytes else [progress.MofNCompleteColumn()])
    with progress.Progress(
        label, *columns, progress.TimeRemainingColumn(), console=console.Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def steps(in_bytes: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """A progress bar for each step of a job in turn. One with a total of 0 only shows that it is at work."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[int, int], None]] = {}

        def show(step: str, done: int, total: int) -> None:
            if step not in bars:
                stack.close()
                bars[step] = stack.enter_context(progress_bar(step, in_bytes=in_bytes))
            if total:
                bars[step](done, total)

        yield show


def byte_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else " ".join(str(value).split())


def _rfc3339(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
