"""The reference page, written from the declarations so that it cannot fall behind them."""

from collections.abc import Iterator
from typing import Any

import click
import msgspec
from msgspec.inspect import ListType, StructType, Type, UnionType, type_info

from ..core.calls.operation import Operation
from ..core.catalog import OPERATIONS
from ..core.errors import Code
from ..service.settings import Settings, variable_for


@click.command()
def reference() -> None:
    """Print every operation, error code, setting and command, as Markdown."""
    click.echo("\n".join(_page()))


def _page() -> Iterator[str]:
    yield "# Reference\n"
    yield "Printed by `ryvna reference`; `make docs` renews this copy. [Calling Ryvna](api.md) has the shared rules."
    yield "\n## Operations\n"
    yield "Each is the MCP tool `ryvna_<name>` and a REST route under `/api/v1`."
    for operation in OPERATIONS.values():
        yield from _operation(operation)
    yield "\n## Error codes\n\n| Code | Status | Meaning |\n|---|---|---|"
    yield from (f"| `{code.name}` | {code.status} | {code.meaning} |" for code in Code)
    yield "\n## Settings\n"
    yield "A flag beats a variable, which beats `ryvna.toml` in the data folder. In the file a setting has its"
    yield "variable's name in lower case, without `RYVNA_`. In a variable, commas separate the items of a list."
    yield "\n| Variable | Default | Meaning |\n|---|---|---|"
    for field in msgspec.structs.fields(Settings):
        default = getattr(Settings(), field.name)
        if isinstance(default, msgspec.Struct):
            yield f"| (in the file only) | none | {field.type.__metadata__[0].description} |"
            continue
        shown = (
            ("on" if default else "off")
            if isinstance(default, bool)
            else f"`{default}`"
            if default
            else "none"
        )
        yield f"| `{variable_for(field.name)}` | {shown} | {field.type.__metadata__[0].description} |"
    yield "\n## Commands\n\nEach has `--help`.\n\n| Command | What it does |\n|---|---|"
    yield from _commands(click.get_current_context().find_root())


def _operation(operation: Operation) -> Iterator[str]:
    from ..server.schemas import arguments_schema

    yield f"\n### {operation.name}\n"
    yield f"`{operation.method} {operation.path}`, with the scope `{operation.scope}`.\n"
    yield f"{operation.description}\n"
    schema = arguments_schema(operation)
    if schema["properties"]:
        yield "| Argument | Type | Notes |\n|---|---|---|"
        for name, about in schema["properties"].items():
            notes = ["required"] if name in schema.get("required", ()) else []
            yield f"| `{name}` | {about['type']} | {'; '.join([*notes, *_notes(about)])} |"
        yield ""
    yield f"Returns `{_shape(type_info(operation.result_type))}`."


def _notes(about: dict[str, Any]) -> Iterator[str]:
    if "description" in about:
        yield about["description"]
    if "enum" in about:
        yield " or ".join(f"`{option}`" for option in about["enum"])
    wordings = {
        "minimum": "at least {:,}",
        "maximum": "at most {:,}",
        "maxLength": "up to {:,} characters",
        "maxItems": "up to {:,} items",
        "default": "default {}",
    }
    yield from (wording.format(about[key]) for key, wording in wordings.items() if about.get(key))


def _shape(kind: Type) -> str:
    if isinstance(kind, UnionType):
        return _shape(kind.types[0])
    if isinstance(kind, ListType):
        return f"[{_shape(kind.item_type)}]"
    if isinstance(kind, StructType):
        return "{" + ", ".join(f"{f.encode_name} {_shape(f.type)}".strip() for f in kind.fields) + "}"
    return ""


def _commands(context: click.Context) -> Iterator[str]:
    command = context.command
    if not isinstance(command, click.Group):
        options = [param.opts[0] for param in command.params if isinstance(param, click.Option)]
        usage = [context.command_path, *command.collect_usage_pieces(context)[1:]]
        flags = "".join(f" `{option}`" for option in options if option != "--data-dir")
        yield f"| `{' '.join(usage)}`{flags} | {command.get_short_help_str(200)} |"
        return
    for name in command.list_commands(context):
        if child := command.get_command(context, name):
            yield from _commands(click.Context(child, context, name))
