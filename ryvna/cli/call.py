import json
from typing import Any

import click

from ..client.calls import Client
from .output import json_option, report
from .remote import text_or_input, with_client


@click.command()
@click.argument("operation")
@click.argument("arguments", metavar="[JSON]", default="{}")
@json_option
@with_client
def call(client: Client, operation: str, arguments: str, as_json: bool) -> None:
    """Call any operation, and print its data as JSON.

    JSON is one object of arguments, or - to read that from standard input.

    \b
      ryvna call account_get
      ryvna call memory_get '{"memory_id": "mem_..."}'
    """
    given = _parsed(text_or_input(arguments))
    name, takes_key = operation.removeprefix("ryvna_"), client.operations()
    if name not in takes_key:
        raise click.UsageError(f"There is no operation {name!r}. There are: {', '.join(sorted(takes_key))}.")
    report(True, (client.change if takes_key[name] else client.call)(name, **given), "")


def _parsed(text: str) -> dict[str, Any]:
    try:
        given = json.loads(text, object_pairs_hook=_without_repeats)
        json.dumps(given, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise click.UsageError('The arguments must be one JSON object, such as {"limit": 5}.')
    return given


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise ValueError(f"{name!r} is given twice, with different values.")
        found[name] = value
    return found
