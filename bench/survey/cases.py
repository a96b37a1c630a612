"""A row for each way of calling an operation. Those that only read come first, while the stores have their sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit
from uuid import uuid4

from ryvna.core import limits

from .. import text
from ..errors import expect
from ..interfaces import Call, Data
from ..rig import Client
from .stores import Stand

ORDINARY = 0.4


@dataclass(frozen=True)
class Scene:
    """What the arguments of one call are made from. Nothing that it does is timed."""

    stand: Stand
    client: Client
    # The call's place in its client's turn, from 1.
    number: int
    # How long its text is to be, unless it is to be short.
    characters: int | None = None

    @property
    def ids(self) -> dict[str, str]:
        return self.stand.site.filled.ids

    @property
    def contact(self) -> str:
        return f"contact{self.stand.rig.clients.index(self.client)}"

    def text(self, shortest: int = 12, longest: int = 40) -> str:
        if self.characters:
            shortest = longest = self.characters // 3 + 1
        return text.sentence(self.stand.rig.random, shortest, longest)[: self.characters]

    def do(self, operation: str, key: str | None = None, /, **arguments: object) -> Data:
        return self.stand.rig.each([Call(key or self.client.key, operation, arguments)])[0]

    def memory(self) -> Data:
        return {"memory_id": self.do("memory_save", content=self.text())["memory_id"]}

    def file(self) -> Data:
        return self.do("file_save_text", name=_name(), text=self.text())

    def heard(self) -> Data:
        """A new message from the client's own contact."""
        return self.do("message_send", self.stand.rig.contacts[self.contact], to="me", body=self.text())


@dataclass(frozen=True)
class Case:
    operation: str
    arguments: Callable[[Scene], Data]
    # A field of the result that is empty or zero if the call did nothing.
    shows: str
    # The least share of the floor's rate over MCP, and the most that ten times the store may cost.
    target: float = ORDINARY
    growth: float | None = None
    # The most characters that its text can have.
    longest: int = 0
    way: str = ""
    # Search has its target among 10,000 memories, and only that for growth beyond them.
    small_only: bool = False

    @property
    def title(self) -> str:
        return f"{self.operation} {self.way}".strip()


def _name() -> str:
    return f"{uuid4()}.md"


def _once(**arguments: object) -> Data:
    return arguments | {"idempotency_key": str(uuid4())}


def _given(**arguments: object) -> Callable[[Scene], Data]:
    return lambda _: arguments


def _receipt(inbox: str) -> Callable[[Scene], Data]:
    """Each of a turn's pages is one message longer, so that each ACK has a position to move."""
    return lambda s: {"receipt": s.do(inbox, limit=s.number)["receipt"]}


def _contact_receipt(s: Scene) -> Data:
    s.heard()  # So that a small store's backlog does not run out.
    return _receipt("inbox_get")(s)


def _send(address: Callable[[Scene], str]) -> Callable[[Scene], Data]:
    return lambda s: _once(to=address(s), body=s.text(8, 20))


def _seen(s: Scene) -> Data:
    sent = s.heard()
    s.heard()  # One is left unread, for the answer to show.
    return {"conversation_id": sent["conversation_id"], "through_message_id": sent["message_id"]}


def _uploaded(s: Scene) -> Data:
    begun, load = s.do("file_upload_begin", name=_name(), size=5), s.stand.site.load
    put = load.request("PUT", urlsplit(begun["upload_url"]).path, begun["upload_headers"], b"hello")
    expect("the status of a PUT", load.one(put).status, 200)
    return _once(upload_id=begun["upload_id"])


def _doomed(s: Scene) -> Data:
    saved = s.file()
    return _once(file_id=saved["file_id"], expected_current_version_id=saved["version_id"])


def _shared(s: Scene) -> Data:
    saved = s.file()
    s.do("message_send", to=s.contact, body="Here it is.", attachment_version_ids=[saved["version_id"]])
    return _once(file_id=saved["file_id"], handle=s.contact)


def _renewal(s: Scene) -> Data:
    if s.client not in _leases:
        _leases[s.client] = s.do("connection_listen")["receiver_lease_id"]
    return {"receiver_lease_id": _leases[s.client]}


def _query(s: Scene) -> Data:
    """As `search` in the main benchmark: three words of a memory that is there."""
    random = s.stand.rig.random
    return {"query": s.text() if s.characters else text.query(random, random.choice(s.stand.contents))}


def _rare_name(s: Scene) -> Data:
    """Only one file has it, so every name is looked at."""
    return {"query": s.do("file_get", file_id=s.ids["file"])["name"]}


def _edit(s: Scene) -> Data:
    return _once(**s.memory(), expected_version=1, content=s.text())


def _stored(kind: str, make: Callable[[Scene], Data]) -> Callable[[Scene], Data]:
    """The id of a short one that is there, or of a new long one."""
    return lambda s: {f"{kind}_id": make(s)[f"{kind}_id"] if s.characters else s.ids[kind]}


_leases: dict[Client, str] = {}
_MESSAGE, _MEMORY, _FILE = limits.MESSAGE_CHARACTERS, limits.MEMORY_CHARACTERS, limits.INLINE_TEXT_BYTES

CASES = (
    Case("account_get", _given(), "account"),
    Case("connections_list", _given(), "connections"),
    Case("connections_list", _given(name="B"), "connections", way="by label"),
    Case("contacts_list", _given(), "contacts"),
    Case("connection_inbox_get", _given(), "messages", 0.75, growth=1.2),
    Case("inbox_get", _given(), "conversations", 0.75, growth=1.2),
    Case("connection_thread_get", lambda s: {"message_id": s.ids[f"thread {s.client.id}"]}, "messages"),
    Case("conversation_get", lambda s: {"conversation_id": s.ids["conversation"]}, "messages"),
    Case("memory_search", _query, "results", 0.35, growth=3, longest=1000, small_only=True),
    Case("memory_search", _given(), "results", way="newest first"),
    Case("memory_get", _stored("memory", Scene.memory), "content", longest=_MEMORY),
    Case("memory_history", lambda s: {"memory_id": s.ids["memory"]}, "revisions"),
    Case("file_list", _given(), "files"),
    Case("file_list", _rare_name, "files", way="by name"),
    Case("file_get", lambda s: {"file_id": s.ids["file"]}, "versions"),
    Case("file_read_text", _stored("file", Scene.file), "text", longest=_FILE),
    Case("connection_inbox_ack", _receipt("connection_inbox_get"), "acknowledged", 0.6, growth=1.2),
    Case("inbox_ack", _contact_receipt, "acknowledged", 0.6, growth=1.2),
    Case("connection_message_send", _send(lambda s: s.client.peer.id), "message_id", 0.6, longest=_MESSAGE),
    Case("connection_message_send", _send(lambda s: "B"), "message_id", 0.6, way="by label"),
    Case("message_send", _send(lambda s: s.contact), "message_id", longest=_MESSAGE),
    Case("conversation_mark_read", _seen, "unread"),
    Case("memory_save", lambda s: _once(content=s.text()), "memory_id", 0.25, longest=_MEMORY),
    Case("memory_update", _edit, "version", 0.2, longest=_MEMORY),
    Case(
        "memory_delete", lambda s: _once(**s.memory(), expected_version=1), "memory_id", 0.2, longest=_MEMORY
    ),
    Case("file_save_text", lambda s: _once(name=_name(), text=s.text()), "file_id", longest=_FILE),
    Case("file_upload_begin", lambda s: _once(name=_name(), size=5), "upload_url"),
    Case("file_upload_complete", _uploaded, "file_id"),
    Case("file_delete", _doomed, "file_id"),
    Case("file_unshare", _shared, "revoked"),
    # Last, since a connection that holds the lease must name it in other calls.
    Case("connection_listen", _renewal, "expires_at"),
)

# These are no operations, and exist only over MCP.
METHODS = (
    Case("initialize", _given(), "serverInfo"),
    Case("server/discover", _given(), "supportedVersions"),
    Case("tools/list", _given(), "tools"),
)
