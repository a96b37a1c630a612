"""What the writers do, and what the server has told them.

A story is a generator that yields calls and is sent their answers. It notes a change only once that is answered.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit


class Call(NamedTuple):
    who: str
    method: str
    path: str
    options: dict


def keyed(method, path, key, **arguments):
    place = "params" if method == "DELETE" else "json"
    return Call("writer", method, path, {place: arguments | {"idempotency_key": key}})


def messages_in(page):
    return [message for each in page.get("conversations", [page]) for message in each["messages"]]


INBOXES = {"reader": "/direct/inbox", "contact": "/inbox"}


@dataclass
class Ledger:
    memories: dict = field(default_factory=dict)  # id: (version, text)
    files: dict = field(default_factory=dict)  # id: (name, version id)
    unread_files: dict = field(default_factory=dict)  # id: SHA-256, until the bytes have been read back
    sent: dict = field(default_factory=lambda: {who: [] for who in INBOXES})
    acknowledged: dict = field(default_factory=lambda: {who: [] for who in INBOXES})
    memories_to_delete: list = field(default_factory=list)
    files_to_delete: list = field(default_factory=list)

    def save_memory(self, name, chance):
        saved = yield keyed("POST", "/memories", name, content=name)
        self.memories[id_ := saved["memory_id"]] = 1, name
        edited = f"{name} edited"
        yield keyed("PATCH", f"/memories/{id_}", edited, content=edited, expected_version=1)
        self.memories[id_] = 2, edited
        self.memories_to_delete += [id_] * chance.randrange(2)

    def save_text(self, name, chance):
        text = name * chance.randrange(1, 500)
        saved = yield keyed("POST", "/files/text", name, name=name, text=text)
        self._note_file(saved, name, text.encode(), chance)

    def upload(self, name, chance):
        content = chance.randbytes(chance.choice([100, 5_000, 70_000]))
        begun = yield keyed("POST", "/uploads", name, name=name, size=len(content))
        path = urlsplit(begun["upload_url"]).path.removeprefix("/api/v1")
        yield Call("writer", "PUT", path, {"content": content, "headers": begun["upload_headers"]})
        saved = yield keyed("POST", f"/uploads/{begun['upload_id']}/complete", f"{name} complete")
        self._note_file(saved, name, content, chance)

    def _note_file(self, saved, name, content, chance):
        self.files[saved["file_id"]] = name, saved["version_id"]
        self.unread_files[saved["file_id"]] = hashlib.sha256(content).hexdigest()
        self.files_to_delete += [saved["file_id"]] * chance.randrange(2)

    def send_direct(self, name, _):
        yield keyed("POST", "/direct/messages", name, to="@reader", body=name)
        self.sent["reader"].append(name)

    def send_to_contact(self, name, _):
        yield keyed("POST", "/messages", name, to="ben", body=name)
        self.sent["contact"].append(name)

    def delete(self, name, _):
        if self.memories_to_delete:
            id_ = self.memories_to_delete.pop()
            yield keyed("DELETE", f"/memories/{id_}", name, expected_version=2)
            del self.memories[id_]
        if self.files_to_delete:
            id_ = self.files_to_delete.pop()
            yield keyed(
                "DELETE", f"/files/{id_}", f"{name} file", expected_current_version_id=self.files[id_][1]
            )
            del self.files[id_]
        yield Call("writer", "GET", "/account", {})

    def acknowledge(self, *_):
        for who, inbox in INBOXES.items():
            page = yield Call(who, "GET", inbox, {"params": {"limit": 3}})
            if messages := messages_in(page):
                yield Call(who, "POST", f"{inbox}/ack", {"json": {"receipt": page["receipt"]}})
                self.acknowledged[who] += [message["body"] for message in messages]

    def compare(self, get):
        """The server has exactly this: nothing lost, nothing twice, nothing back from the dead."""

        def pages(who, path):
            cursor = ""
            while cursor is not None:
                yield (page := get(who, path, limit=100, cursor=cursor).json()["data"])
                cursor = page["next_cursor"]

        memories = [each for page in pages("writer", "/memories") for each in page["results"]]
        _same([(m["memory_id"], (m["version"], m["excerpt"])) for m in memories], self.memories.items())
        files = [each for page in pages("writer", "/files") for each in page["files"]]
        _same([(f["file_id"], (f["name"], f["current_version_id"])) for f in files], self.files.items())
        for who, inbox in INBOXES.items():
            waiting = [message["body"] for page in pages(who, inbox) for message in messages_in(page)]
            _same(self.acknowledged[who] + waiting, self.sent[who])
        # Each file is downloaded once. After that `check` reads its bytes.
        for id_ in self.unread_files.keys() & self.files.keys():
            url = get("writer", f"/files/{id_}").json()["data"]["download"]["url"]
            assert hashlib.sha256(get("writer", url).content).hexdigest() == self.unread_files[id_]
        self.unread_files.clear()


def _same(found, expected):
    found, expected = Counter(found), Counter(expected)
    lost, extra = list(expected - found), list(found - expected)
    assert (lost, extra) == ([], [])


NEW_CONTENT = (
    Ledger.upload,
    Ledger.save_text,
    Ledger.save_memory,
    Ledger.send_direct,
    Ledger.send_to_contact,
)
TIDYING = (Ledger.delete, Ledger.acknowledge)
