"""Showing what other people wrote, so that it cannot pass for what Ryvna says."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

import click

from .output import printable

_MARGIN = "  | "


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def quoted(heading: str, about: str, body: str) -> str:
    """Only a heading starts at the left edge. Every line of the body has a margin."""
    lines = printable(body).splitlines()
    if sys.stdout.isatty():
        # The terminal would wrap a long line to the left edge.
        width = max(shutil.get_terminal_size().columns - len(_MARGIN), 2)
        lines = [part for line in lines for part in _wrapped(line, width)]
    head = f"{click.style(one_line(heading), bold=True)}  {click.style(one_line(about), dim=True)}"
    return "\n".join([head, *((_MARGIN + line).rstrip() for line in lines)])


def _wrapped(line: str, width: int) -> Iterator[str]:
    for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]:
        if part.isascii():
            yield part
        else:
            from rich.cells import chop_cells

            yield from chop_cells(part, width)
