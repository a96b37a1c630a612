import click

from ..client.calls import Client, Data
from .output import json_option, report
from .quoting import quoted
from .remote import hint, limit_option, local_time, text_or_input, with_client


@click.group()
def memory() -> None:
    """Save and search the memory that your assistants share."""


@memory.command()
@click.argument("text", required=False)
@click.option("--title", help="A short title.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag. Repeat it for more.")
@json_option
@with_client
def add(client: Client, text: str | None, title: str | None, tags: tuple[str, ...], as_json: bool) -> None:
    """Save TEXT, or standard input, as a memory."""
    saved = client.change("memory_save", content=text_or_input(text), title=title, tags=tags)
    report(as_json, saved, f"Saved {saved['memory_id']}.")


@memory.command()
@click.argument("words", nargs=-1)
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only with this tag. Repeat it for more.")
@click.option("--since", metavar="DATE", help="Only those changed since this ISO date or time.")
@click.option("--until", metavar="DATE", help="Only those last changed by this ISO date or time.")
@limit_option(10, "memories to show")
@json_option
@with_client
def search(
    client: Client,
    words: tuple[str, ...],
    tags: tuple[str, ...],
    since: str | None,
    until: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Find memories, best match first. Without WORDS, show the newest."""
    found, has_more = client.listed(
        "memory_search", "results", limit, query=" ".join(words), tags=tags, since=since, until=until
    )
    if as_json:
        report(as_json, {"has_more": has_more, "results": found}, "")
        return
    click.echo("\n\n".join(map(_shown, found)) or "No memories found.")
    if has_more:
        hint("\nThere are more. A higher --limit shows them.")


def _shown(hit: Data) -> str:
    about = [local_time(hit["updated_at"]), hit["memory_id"], *(f"#{tag}" for tag in hit["tags"])]
    return quoted(hit["title"] or "Untitled", " ".join(about), hit["excerpt"])
