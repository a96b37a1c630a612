import click

from ..client import files
from ..client.calls import Client
from ..client.mail import lease
from .output import json_option, report
from .remote import text_or_input, with_client


@click.command()
@click.argument("words", nargs=-1, metavar="[TO] [TEXT]")
@click.option("--reply-to", metavar="ID", help="Instead of TO: answer this direct message.")
@click.option("--contact", metavar="HANDLE", help="Instead of TO: write to this person.")
@click.option(
    "--attach", metavar="FILE", multiple=True, help="With --contact: share a stored file, by id or name."
)
@click.option(
    "--kind",
    type=click.Choice(["request", "response"]),
    help="Of a direct message.  [default: response for a reply, else request]",
)
@json_option
@with_client
def send(
    client: Client,
    words: tuple[str, ...],
    reply_to: str | None,
    contact: str | None,
    attach: tuple[str, ...],
    kind: str | None,
    as_json: bool,
) -> None:
    """Send a message to one of your assistants, or to a contact.

    TO is an @alias, a label or a connection id, and never another person. Without TEXT, standard input is sent.

    \b
      ryvna send @laptop "The build is green."
      git log -3 | ryvna send --reply-to msg_...
      ryvna send --contact ben --attach plan.pdf "Here it is."
    """
    to, rest = (words[0], words[1:]) if words and reply_to is None and contact is None else (None, words)
    if [to, reply_to, contact].count(None) != 2 or len(rest) > 1:
        raise click.UsageError("Give one of TO, --reply-to and --contact, and the text in quotes.")
    if attach and contact is None:
        raise click.UsageError("--attach needs --contact. Your own assistants can already read your files.")
    if kind and contact is not None:
        raise click.UsageError("--kind is for direct messages, and cannot go with --contact.")
    body = text_or_input(rest[0] if rest else None)
    if contact is None:
        sent = client.change(
            "connection_message_send", body=body, to=to, reply_to_message_id=reply_to, kind=kind, **lease()
        )
    else:
        versions = [files.find(client, file)["version_id"] for file in attach]
        sent = client.change("message_send", body=body, to=contact, attachment_version_ids=versions)
    recipient = to or contact or sent["to_connection_id"]
    report(as_json, sent, f"Sent {sent['message_id']} to {recipient}. {sent.get('note') or ''}".rstrip())
