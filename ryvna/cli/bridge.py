import os
import sys

import click

from ..client.calls import Client
from .remote import hint, with_client


@click.command()
@with_client
def bridge(client: Client) -> None:
    """Offer all of the server's tools over standard input and output.

    This is for an MCP client that cannot speak HTTP or send a header, and that client starts it.
    """
    # Not at the top, where `ryvna --help` would pay for them.
    import trio

    from ..client.bridge import relay

    hint("This speaks MCP, and is meant to be started by an assistant. End it with Ctrl-C.")
    # Python aborts at exit if a thread is still blocked on sys.stdin or sys.stdout itself.
    source = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    sink = os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    try:
        trio.run(relay, client.origin, client.credential, source, sink)
    except* BrokenPipeError:
        pass  # The client has gone.
    except* KeyboardInterrupt:
        raise click.Abort from None
