"""The report for people: as tables in a terminal, or as Markdown."""

from rich import box
from rich.console import Console
from rich.table import Table

from .results import Figure, PathResult, Report

Rows = list[list[str]]

_VERDICTS = {True: "met", False: "MISSED", None: ""}
_NOTE = (
    "Ratio is Ryvna's rate over the floor's; with × it is the median latency in round trips to the floor. "
    "Range is the lowest and highest ratio of a round. CPU is the load client's share of one core."
)


def print_tables(report: Report) -> None:
    console = Console(highlight=False, markup=False)
    console.print(_conditions(report))
    # Wide enough for any row: a line that wraps is better than a figure cut short.
    wide = Console(highlight=False, markup=False, width=200)
    for heading, *rows in _tables(report):
        table = Table(*heading, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in table.columns[1:]:
            column.justify = "right"
        for row in rows:
            table.add_row(*row)
        wide.print(table)
    console.print(_NOTE)


def markdown(report: Report) -> str:
    return "\n\n".join([_conditions(report), *map(markdown_table, _tables(report)), _NOTE])


def markdown_table(table: Rows) -> str:
    heading, *rows = table
    rule = ["---"] + ["--:"] * (len(heading) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows))


def _conditions(report: Report) -> str:
    options = report.options
    disk = "" if report.disk_sync_ms is None else f" The disk syncs in {report.disk_sync_ms:.2f} ms."
    searched = any(result.path in ("search", "meaning") for result in report.paths)
    memories = f", {options.memories:,} memories searched" if searched else ""
    written_to = any(result.path.startswith("contact_") for result in report.paths)
    contacts = f", {options.contacts} contacts" if written_to else ""
    return (
        f"{report.machine}.{disk} MCP {report.mcp_revision}, {options.clients} clients, "
        f"{options.seconds:g} s a path in {options.rounds} rounds{contacts}{memories}."
    )


def _tables(report: Report) -> list[Rows]:
    heading = [
        "Path",
        "Over",
        "Calls/s",
        "p50 ms",
        "p99 ms",
        "Floor/s",
        "Ratio",
        "Range",
        "Target",
        "",
        "CPU",
    ]
    tables = [
        [heading, *map(_path_row, report.paths)],
        [["Figure", "Measured", "Target", ""], *map(_figure_row, report.figures)],
    ]
    return [table for table in tables if len(table) > 1]


def _figure_row(one: Figure) -> list[str]:
    target = "" if one.at_most is None else f"≤ {one.at_most:g}"
    return [one.title, f"{round(one.value, 2):g} {one.unit}", target, _VERDICTS[one.met]]


def _path_row(result: PathResult) -> list[str]:
    digits, times, bound = (1, "×", "<") if result.by_latency else (2, "", "≥")
    return [
        result.title,
        result.interface.upper(),
        "" if result.calls_per_second is None else f"{result.calls_per_second:,.0f}",
        f"{result.p50_ms:.1f}",
        f"{result.p99_ms:.1f}",
        f"{result.floor_calls_per_second:,.0f}",
        f"{result.ratio:.{digits}f}{times}",
        f"{min(result.round_ratios):.{digits}f}–{max(result.round_ratios):.{digits}f}",
        "" if result.target is None else f"{bound} {result.target:g}{times}",
        _VERDICTS[result.met],
        f"{result.client_cpu:.0%}",
    ]
