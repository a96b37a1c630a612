import json
import sys

import click

from ..client.calls import Client, Data
from ..client.mail import CONTACTS, DIRECT, Mail, wait_for_mail
from .output import byte_size, json_option
from .quoting import one_line, quoted
from .remote import hint, limit_option, local_time, with_client

_INBOXES = {"direct": DIRECT, "contacts": CONTACTS}


@click.command()
@click.option("--ack", is_flag=True, help="Acknowledge the messages once they are printed.")
@click.option(
    "--wait", type=click.IntRange(0), metavar="SECONDS", help="If there is no mail, wait this long for some."
)
@click.option("--only", type=click.Choice(list(_INBOXES)), help="Read just one of the two inboxes.")
@click.option("--watch", is_flag=True, help="Hold the lease, and print direct messages as they come.")
@click.option(
    "--exec",
    "command",
    metavar="CMD",
    help="With --watch: run this for each message, given as JSON on standard input. Status 0 acknowledges it.",
)
@limit_option(100, "messages to read from each inbox")
@json_option
@with_client
def inbox(
    client: Client,
    ack: bool,
    wait: int | None,
    only: str | None,
    watch: bool,
    command: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Print the messages from your assistants and your contacts, oldest first."""
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed.")
    if command is not None and not (watch and command.strip()):
        raise click.UsageError("--exec needs --watch, and a command.")
    if watch:
        if wait is not None or only == "contacts":
            raise click.UsageError(
                "--watch reads direct messages until it is stopped: drop --wait and --only."
            )
        _watch(client, command, ack, as_json)
        return
    chosen = {only: _INBOXES[only]} if only else _INBOXES
    if wait:
        wait_for_mail(client, list(chosen.values()), wait)
    mail = {name: Mail(client, each, limit) for name, each in chosen.items()}
    _print_all(_as_json(mail) if as_json else _as_text(mail))
    if ack:
        for each in mail.values():
            each.acknowledge()
    if any(each.has_more for each in mail.values()):
        hint("\nMore are waiting. " + ("Run this again." if ack else "Use --ack or a higher --limit."))


def _watch(client: Client, command: str | None, ack: bool, as_json: bool) -> None:
    from ..client.watching import respond, watching

    def tell(text: str) -> None:
        click.echo(one_line(text), err=True)

    with watching(client, tell) as receiver:
        hint("Listening for direct messages. Ctrl-C stops it.")
        if command:
            respond(receiver, command, tell)
            return
        for message in receiver.messages(only_looking=not ack):
            _print_all(json.dumps(message) if as_json else f"{_direct(message)}\n")
            if ack:
                receiver.mark(message["message_id"])


def _print_all(text: str) -> None:
    """Return only if all of the text was written."""
    # An unbuffered stream drops the rest of a write that is cut short. Only the next write fails.
    click.echo(text, nl=False)
    click.echo()


def _as_json(mail: dict[str, Mail]) -> str:
    data: Data = {"has_more": any(each.has_more for each in mail.values())}
    if "direct" in mail:
        data["response_policy"] = mail["direct"].pages[-1]["response_policy"]
    return json.dumps(
        data | {name: mail[name].messages if name in mail else [] for name in _INBOXES}, indent=2
    )


def _as_text(mail: dict[str, Mail]) -> str:
    shown = [
        _direct(message) if name == "direct" else _from_contact(message)
        for name, each in mail.items()
        for message in each.messages
    ]
    return "\n\n".join(shown) or "No new messages."


def _direct(message: Data) -> str:
    sender = message["from"]
    name = f"{sender['label']} (@{sender['alias']})" if sender["alias"] else sender["label"]
    return _shown(f"{message['kind'].capitalize()} from {name}", message)


def _from_contact(message: Data) -> str:
    attached = [
        f"  Attached {file['file_id']} --version {file['version_id']}  {byte_size(file['size'])}  "
        + one_line(file["name"])
        for file in message["attachments"]
    ]
    return "\n".join([_shown(f"Contact {message['from']['handle']}", message), *attached])


def _shown(heading: str, message: Data) -> str:
    return quoted(heading, f"{local_time(message['created_at'])} {message['message_id']}", message["body"])
