"""Messages from contacts. An account's connections share one inbox, and each has its own place in it."""

from collections import defaultdict
from itertools import cycle, islice

from .. import text
from ..errors import expect
from ..interfaces import Call, Data
from ..rig import Client, Options, Rig
from ..scenario import Scenario
from .messages import Letter, time_acks

_PAGE = 20

# The messages of each conversation, by the contact's handle.
Mail = dict[str, list[Letter]]


def contact_inbox(rig: Rig) -> None:
    _empty_inboxes(rig)
    waiting = _fill_inboxes(rig, _PAGE)
    for count in rig.rounds():
        scripts = [[client.call("inbox_get", limit=_PAGE) for _ in range(count)] for client in rig.clients]
        for client, pages in zip(rig.clients, rig.timed(scripts), strict=True):
            for page in pages:
                expect("a contact inbox page", _mail(page), waiting[client.handle])
                expect("whether a page has a receipt", bool(page["receipt"]), True)


def contact_ack(rig: Rig) -> None:
    _empty_inboxes(rig)
    for count in rig.rounds():
        _fill_inboxes(rig, count)
        time_acks(rig, rig.clients, count, "inbox_get", _acknowledge)


def _mail(page: Data) -> Mail:
    return {
        one["contact"]["handle"]: [(message["message_id"], message["body"]) for message in one["messages"]]
        for one in page["conversations"]
    }


def _acknowledge(reader: Client, page: Data) -> Call:
    return reader.call("inbox_ack", receipt=page["receipt"])


def _fill_inboxes(rig: Rig, count: int) -> dict[str, Mail]:
    """Write to each account. Contacts take turns, so that a page mixes as many conversations as it can."""
    senders = list(islice(cycle(rig.random.sample(list(rig.contacts), len(rig.contacts))), count))
    waiting: dict[str, Mail] = {client.handle: defaultdict(list) for client in rig.clients}
    for handle, mail in waiting.items():
        script = [
            Call(
                rig.contacts[sender], "message_send", {"to": handle, "body": text.sentence(rig.random, 8, 20)}
            )
            for sender in senders
        ]
        for sender, call, result in zip(senders, script, rig.untimed([script])[0], strict=True):
            mail[sender].append((result["message_id"], call.arguments["body"]))
    return waiting


def _empty_inboxes(rig: Rig) -> None:
    for client in rig.clients:
        while (page := rig.each([client.call("inbox_get", limit=100)])[0])["receipt"]:
            rig.each([_acknowledge(client, page)])


def _standard(options: Options) -> bool:
    return (options.clients, options.contacts) == (Options.clients, Options.contacts)


SCENARIOS = tuple(
    Scenario(run, title, {"mcp": over_mcp, "rest": 0.4}, standard=_standard, needs_contacts=True)
    for run, title, over_mcp in (
        (contact_inbox, f"Contact inbox page of {_PAGE}", 0.75),
        (contact_ack, "Contact ACK", 0.6),
    )
)
