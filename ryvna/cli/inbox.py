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
@limit_option(100, "messages to read from each inbox")
@json_option
@with_client
def inbox(client: Client, ack: bool, wait: int | None, only: str | None, limit: int, as_json: bool) -> None:
    """Print the messages from your assistants and your contacts, oldest first."""
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed.")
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
