"""Direct messages. Each scenario starts from empty inboxes and leaves them empty."""

from collections.abc import Callable, Sequence
from uuid import uuid4

from .. import text
from ..errors import BenchError, expect
from ..interfaces import Call, Data
from ..rig import Client, Rig
from ..scenario import Scenario

_PAGE = 20
# Tells the benchmark's messages from real ones, which it must never acknowledge.
_MARK = "[bench] "

# A message's id and body.
Letter = tuple[str, str]


def send(rig: Rig) -> None:
    _empty_inboxes(rig)
    for count in rig.rounds():
        scripts = [[_message(rig, client) for _ in range(count)] for client in rig.clients]
        sent = list(map(_sent, scripts, rig.timed(scripts)))
        expect("the messages that arrived", _empty_inboxes(rig), sent)


def inbox(rig: Rig) -> None:
    _empty_inboxes(rig)
    waiting = _fill_inboxes(rig, _PAGE)
    for count in rig.rounds():
        scripts = [
            [client.peer.call("connection_inbox_get", limit=_PAGE) for _ in range(count)]
            for client in rig.clients
        ]
        for letters, pages in zip(waiting, rig.timed(scripts), strict=True):
            for page in pages:
                expect("an inbox page", _letters(page), letters)
                expect("whether a page has a receipt", bool(page["receipt"]), True)
    _empty_inboxes(rig)


def ack(rig: Rig) -> None:
    _empty_inboxes(rig)
    for count in rig.rounds():
        _fill_inboxes(rig, count)
        time_acks(rig, [client.peer for client in rig.clients], count, "connection_inbox_get", _acknowledge)


def time_acks(
    rig: Rig,
    readers: Sequence[Client],
    count: int,
    read: str,
    acknowledge: Callable[[Client, Data], Call],
    backlog: int = 0,
) -> None:
    """Every ACK has the receipt of a page of one, so that each has a position to move and sync."""
    scripts: list[list[Call]] = [[] for _ in readers]
    pages: list[Data] = [{"next_cursor": None} for _ in readers]
    for _ in range(count):
        pages = rig.each(
            [
                reader.call(read, limit=1, cursor=page["next_cursor"])
                for reader, page in zip(readers, pages, strict=True)
            ]
        )
        for script, reader, page in zip(scripts, readers, pages, strict=True):
            script.append(acknowledge(reader, page))
    for results in rig.timed(scripts):
        moves = [(result["acknowledged"], result["pending"]) for result in results]
        expect("acknowledged and pending", moves, [(1, backlog + left) for left in reversed(range(count))])


def delivery(rig: Rig) -> None:
    _empty_inboxes(rig)
    sender, receiver = rig.clients[0], rig.clients[0].peer
    for count in rig.rounds():
        messages = [_message(rig, sender) for _ in range(count)]
        pairs = ((receiver.call("connection_inbox_get", wait_seconds=10), message) for message in messages)
        for (page, result), message in zip(rig.timed_wakes(pairs), messages, strict=True):
            expect("the message delivered", _letters(page), _sent([message], [result]))
            rig.each([_acknowledge(receiver, page)])


def _message(rig: Rig, sender: Client) -> Call:
    body = _MARK + text.sentence(rig.random, 8, 20)
    return sender.call("connection_message_send", to=sender.peer.id, body=body, idempotency_key=str(uuid4()))


def _sent(calls: Sequence[Call], results: Sequence[Data]) -> list[Letter]:
    expect("replayed", {result["replayed"] for result in results}, {False})
    return [
        (result["message_id"], call.arguments["body"]) for call, result in zip(calls, results, strict=True)
    ]


def _letters(page: Data) -> list[Letter]:
    return [(message["message_id"], message["body"]) for message in page["messages"]]


def _acknowledge(reader: Client, page: Data) -> Call:
    if not all(body.startswith(_MARK) for _, body in _letters(page)):
        raise BenchError(f"{reader.id} has real messages waiting. Use keys made for the benchmark.")
    return reader.call("connection_inbox_ack", receipt=page["receipt"])


def _fill_inboxes(rig: Rig, count: int) -> list[list[Letter]]:
    scripts = [[_message(rig, client) for _ in range(count)] for client in rig.clients]
    return list(map(_sent, scripts, rig.untimed(scripts)))


def _empty_inboxes(rig: Rig) -> list[list[Letter]]:
    """Read and acknowledge what each client has sent."""
    found: list[list[Letter]] = []
    for client in rig.clients:
        found.append([])
        more = True
        while more:
            (page,) = rig.each([client.peer.call("connection_inbox_get", limit=100)])
            if letters := _letters(page):
                (result,) = rig.each([_acknowledge(client.peer, page)])
                expect("acknowledged", result["acknowledged"], len(letters))
            found[-1] += letters
            more = bool(letters) and page["has_more"]
    return found


SCENARIOS = (
    Scenario(inbox, f"Inbox page of {_PAGE}", {"mcp": 0.75, "rest": 0.4}),
    Scenario(send, "Durable send", {"mcp": 0.6, "rest": 0.4}),
    Scenario(ack, "Durable ACK", {"mcp": 0.6, "rest": 0.4}),
    Scenario(delivery, "Sent to received", {"mcp": 5}, by_latency=True, standard=lambda _: True),
)
