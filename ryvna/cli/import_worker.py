import click

from ..service.importing.worker import work


@click.command("import-worker", hidden=True)
def import_worker() -> None:
    """Run an import for the server."""
    work()
