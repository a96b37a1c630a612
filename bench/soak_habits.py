"""What the soak's clients keep doing. Each habit has an account of its own, and yields at the end of a round."""

import time
from collections.abc import Iterator
from random import Random
from urllib.parse import urlsplit
from uuid import uuid4

from ryvna.core.messages import leases

from . import text
from .errors import expect
from .interfaces import Call, Mcp
from .person import Person

_PAGES = ("/", "/connections", "/memory", "/memory?q=note", "/messages", "/files", "/activity", "/settings")
_UPLOAD_BYTES = 600_000
# More than the sockets' buffers hold, so that the server is still sending when its client goes.
_DOWNLOAD_BYTES = 16 << 20


def remembering(me: Person, peer: Person, random: Random) -> Iterator[None]:
    peer.mcp = Mcp(peer.load, "2025-06-18")
    for _ in range(80):  # This fills the server's cache of words, whose slow growth would look like a leak.
        me.call("memory_save", content=text.sentence(random, 3000, 3000))
    while True:
        for each in (me, peer):
            content = text.sentence(random, 12, 400)
            saved = each.call("memory_save", content=content, idempotency_key=str(uuid4()))["memory_id"]
            expect("a memory", each.call("memory_get", memory_id=saved)["content"], content)
            found = each.call("memory_search", query=text.query(random, content))["results"]
            expect("whether a search finds anything", bool(found), True)
            each.call("memory_update", memory_id=saved, expected_version=1, content=f"{content} again")
            each.get(f"/memory/{saved}/history/2")
            each.call("memory_delete", memory_id=saved, expected_version=2)
        yield


def messaging(me: Person, peer: Person, random: Random) -> Iterator[None]:
    """A receiver holds a lease and waits, and is woken by a send."""
    while True:
        lease = {"receiver_lease_id": peer.call("connection_listen")["receiver_lease_id"]}
        for _ in range(5):
            body = text.sentence(random, 8, 200)
            wait = Call(peer.key, "connection_inbox_get", {"wait_seconds": 25, **lease})
            send = Call(me.key, "connection_message_send", {"to": "@client1", "body": body})
            (woken,), (sent,) = me.load.run([[me.interface.request(each)] for each in (wait, send)], 0.01)
            me.interface.data(send, sent)
            page = me.interface.data(wait, woken)
            expect("the messages received", [each["body"] for each in page["messages"]], [body])
            acknowledged = peer.call("connection_inbox_ack", receipt=page["receipt"], **lease)
            expect("the messages pending", acknowledged["pending"], 0)
            peer.call("connection_listen", **lease)
        peer.call("connection_listen", release=True, **lease)
        yield


def waiting_in_vain(me: Person, peer: Person, random: Random) -> Iterator[None]:
    """A receiver vanishes while it waits, and leaves its lease to run out."""
    while True:
        lease = peer.call("connection_listen")["receiver_lease_id"]
        over = time.monotonic() + leases.DURATION.total_seconds() + 1
        _vanish(peer, peer.request("connection_inbox_get", wait_seconds=50, receiver_lease_id=lease), random)
        while time.monotonic() < over:
            _vanish(me, me.request("inbox_get", wait_seconds=50), random)
            expect("an empty inbox", me.call("connection_inbox_get", wait_seconds=1)["messages"], [])
            yield


def retrying(me: Person, peer: Person, random: Random) -> Iterator[None]:
    """A send is cut off, in its headers, in its body or before its answer. With the retry it arrives once."""
    while True:
        send = {"to": "@client1", "body": text.sentence(random, 8, 200), "idempotency_key": str(uuid4())}
        request = me.request("connection_message_send", **send)
        for end in (40, -10, None):
            _vanish(me, request[:end], random)
        me.call("connection_message_send", **send)
        page = peer.call("connection_inbox_get")
        expect("the messages after a retry", [each["body"] for each in page["messages"]], [send["body"]])
        peer.call("connection_inbox_ack", receipt=page["receipt"])
        yield


def moving_files(me: Person, peer: Person, random: Random) -> Iterator[None]:
    large, bearer = me.upload(random.randbytes(_DOWNLOAD_BYTES)), {"Authorization": f"Bearer {me.key}"}

    def download_path(file_id: str) -> str:
        return str(urlsplit(me.call("file_get", file_id=file_id)["download"]["url"]).path)

    while True:
        data = random.randbytes(_UPLOAD_BYTES)
        upload_id, put = me.begin_upload(data)
        _vanish(me, put[: random.randrange(len(put))], random)
        _vanish(me, me.load.request("GET", download_path(large["file_id"]), bearer), random)
        yield
        me.send(put)
        saved = me.call("file_upload_complete", upload_id=upload_id)
        with me.stream("GET", download_path(saved["file_id"]), bearer) as download:
            expect("whether a download is what went up", download.read() == data, True)
        me.call("file_delete", file_id=saved["file_id"], expected_current_version_id=saved["version_id"])
        yield


def browsing(me: Person, peer: Person, random: Random) -> Iterator[None]:
    while True:
        with me.stream("GET", "/live") as live:
            for _ in range(random.randint(1, 10)):
                expect("a live event", live.readline() + live.readline(), b"event: changed\ndata:\n")
                live.readline()
                for path in random.sample(_PAGES, 3):
                    me.get(path)
                _vanish(me, me.load.request("GET", random.choice((*_PAGES, "/live")), me.browser), random)
                yield
                peer.call("memory_save", content=f"A note: {text.sentence(random, 12, 40)}")
        _vanish(me, me.load.request("POST", "/settings/export", me.browser), random)
        with me.stream("POST", "/settings/export") as export:
            expect("the end of an export", export.read()[-22:-18], b"PK\5\6")


def _vanish(who: Person, sent: bytes, random: Random) -> None:
    who.vanish(sent, random.choice((0, 0.001, 0.005, 0.05)), reset=random.random() < 0.5)


HABITS = (remembering, messaging, waiting_in_vain, retrying, moving_files, browsing)
