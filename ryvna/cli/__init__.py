"""The `ryvna` command. A command's module is imported only when it is used, so that each starts fast."""

import gc
import sys
from importlib import import_module

import click

from .. import __version__
from ..core.errors import RyvnaError
from .output import printable

# Each command is the attribute that has its module's name.
_MODULES = {
    "serve": "serve",
    "setup-link": "setup_link",
    "service": "service",
    "account": "account",
    "key": "key",
    "pairing": "pairing",
    "connection": "connection",
    "contact": "contact",
    "search": "search",
    "mcp": "mcp",
    "doctor": "doctor",
    "backup": "backup",
    "restore": "restore",
    "check": "check",
    "compact": "compact",
    "cleanup": "cleanup",
    "import": "import_",
    "export": "export",
    "pair": "pair",
    "send": "send",
    "inbox": "inbox",
    "memory": "memory",
    "file": "file",
    "call": "call",
    "channel": "channel",
    "bridge": "bridge",
    "reference": "reference",
}
# The server runs these itself.
_UNLISTED = {"import-worker": "import_worker"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = (_MODULES | _UNLISTED).get(cmd_name)
        return getattr(import_module(f"{__name__}.{module}"), module) if module else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=_MODULES, ctx=ctx) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.option("--data-dir", metavar="DIR", help="The data folder, for the commands that use one.")
def ryvna(data_dir: str | None) -> None:
    """One private memory, file store and mailbox for all your AI assistants."""


def main() -> None:
    # Loading modules makes many objects and little garbage.
    gc.set_threshold(20_000)
    try:
        status = ryvna.main(prog_name="ryvna", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _fail(error.format_message(), error.exit_code)
    except click.Abort:
        status = 130
    except RyvnaError as error:
        status = _fail(f"{error.message} ({error.code.name})")
    except UnicodeError:
        status = _fail("The text is not valid UTF-8.")
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    gc.freeze()  # Collecting it all at exit would take a seventh of a short command's time.
    sys.exit(status)


def _fail(message: str, status: int = 1) -> int:
    click.echo(f"Error: {printable(' '.join(message.split()))}", err=True)
    return status
