"""The command line: `python -m bench.survey`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ryvna.core.limits import DEFAULT_LIMITS

from .. import servers, tables
from ..errors import BenchError
from ..load import Load
from ..pages import PAGES
from ..rig import Options
from . import rows
from .cases import CASES, METHODS
from .commands import COMMANDS
from .rows import Row, Stands
from .stores import Size, stand

_HEADING = ["Path", "Over", "ms", "Small", "Large", "Target", "Growth", "At most", "Margin", ""]
# The connections that every store has beside the clients, and the contacts that fill a page.
_OTHER_CONNECTIONS, _PAGE = 2, 20


@click.command(context_settings={"show_default": True})
@click.argument("words", nargs=-1)
@click.option("--memories", type=click.IntRange(min=1000), default=100_000, help="In the large store.")
@click.option("--clients", type=click.IntRange(2, _PAGE), default=Options.clients, help="At once.")
@click.option(
    "--rounds", type=click.IntRange(min=1), default=5, help="Turns that the stores and the floor take."
)
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the filled stores here, for the next run.",
)
def main(words: Sequence[str], memories: int, clients: int, rounds: int, keep: Path | None) -> None:
    """Time every operation, page and client command, or those with one of WORDS in their name.

    Prints a Markdown table, with the worst against its target first.
    """
    options, found = Options(clients, rounds=rounds), []
    sizes = (
        Size(memories // 10, clients + _OTHER_CONNECTIONS, _PAGE),
        Size(memories, DEFAULT_LIMITS.connections, DEFAULT_LIMITS.contacts - 1),
    )
    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="ryvna-bench-")))
            floor = stack.enter_context(closing(Load(stack.enter_context(servers.start_floor(folder)).url)))
            click.echo("Filling two stores", err=True)
            small, large = (
                stack.enter_context(stand(size, keep or folder, folder / name, floor, options))
                for size, name in zip(sizes, ("small", "large"), strict=True)
            )
            for name, measure in _paths((small, large)):
                if not words or any(word in name for word in words):
                    click.echo(name, err=True)
                    found.append(measure())
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    found.sort(key=lambda row: row.margin or inf)
    click.echo(tables.markdown_table([_HEADING, *map(_cells, found)]))


def _paths(stands: Stands) -> Iterator[tuple[str, Callable[[], Row]]]:
    for path in PAGES:
        yield f"page {path}", partial(rows.page_row, stands, path)
    for command in COMMANDS:
        yield f"ryvna {command.name}", partial(rows.command_row, stands, command)
    for case in METHODS:
        yield f"mcp {case.title}", partial(rows.short_row, stands, case, "mcp")
    for case in CASES:
        for over in ("mcp", "rest"):
            yield f"{over} {case.title}", partial(rows.short_row, stands, case, over)
            if case.longest:
                yield f"longest over {over}: {case.title}", partial(rows.long_row, stands, case, over)


def _cells(row: Row) -> list[str]:
    figures = (row.ms, row.small, row.large, row.target, row.growth, row.most_growth, row.margin)
    verdict = "" if row.margin is None else "met" if row.margin >= 1 else "MISSED"
    return [row.path, row.over.upper(), *("" if one is None else f"{one:.2f}" for one in figures), verdict]


if __name__ == "__main__":
    main()
