"""The largest requests that the server takes, and the pages that show what they saved."""

from collections.abc import Iterator
from random import Random

from ryvna.core import limits

from . import text
from .errors import expect
from .person import Person

_JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_ROOM = limits.REQUEST_BYTES - 1000


def largest_requests(me: Person, random: Random) -> Iterator[str]:
    """Yields the name of each once it is answered."""
    for interface in (me.rest, me.mcp):
        me.interface = interface
        for name in _calls(me, random):
            yield f"{name} over {me.interface.name.upper()}"
    bearer = _JSON | {"Authorization": f"Bearer {me.key}"}
    older = bearer | {"MCP-Protocol-Version": "2025-06-18"}
    rpc = b'{"jsonrpc":"2.0","id":1,"method":"%b","params":{"name":"ryvna_memory_save","arguments":%b}}'
    for shape, (arguments, over_mcp) in _shapes().items():
        for name, path, headers, body, status in (
            ("REST", "/api/v1/memories", bearer, arguments, 4),
            ("a tool call", "/api/mcp", older, rpc % (b"tools/call", arguments), over_mcp),
            ("a ping", "/api/mcp", older, rpc % (b"ping", arguments), over_mcp),
        ):
            answer = me.load.one(me.load.request("POST", path, headers, body))
            expect(f"the class of status of {shape} in {name}", answer.status // 100, status)
            yield f"{shape} in {name}"
    for shape, piece in {"escapes": b"%F0%9F%98%80", "fields": b"&a=b"}.items():
        form = b"content=" + piece * (_ROOM // len(piece))
        answer = me.load.one(me.load.request("POST", "/memory/new", me.browser | _FORM, form))
        expect("the class of status of a senseless form", answer.status // 100, 4)
        yield f"1 MiB of {shape} in a form"
    me.send(me.load.request("POST", "/api/mcp", older, rpc % (b"tools/list", b"{}")))
    yield "the list of tools"


def _shapes() -> dict[str, tuple[bytes, int]]:
    """Arguments that are costly to decode, and the class of status that MCP answers each with."""

    def keys(count: int) -> bytes:
        return b"{%b}" % b",".join(b'"%05x":0' % number for number in range(count))

    return {
        "the most keys": (keys(limits.REQUEST_VALUES - 10), 2),
        "1 MiB of keys": (keys(_ROOM // 10), 4),
        "1 MiB of lists": (b'{"tags":[%b]}' % b",".join([b"[]"] * (_ROOM // 3)), 4),
        "1 MiB of escapes": (b'{"content":"%b"}' % (b'\\"' * (_ROOM // 2)), 2),
        "1 MiB of lists in a string": (b'{"tags":"[%b]"}' % b",".join([b"[]"] * (_ROOM // 3)), 2),
    }


def _calls(me: Person, random: Random) -> Iterator[str]:
    def prose(characters: int) -> str:
        return text.sentence(random, characters // 3, characters // 3)[:characters]

    def ideographs(characters: int) -> str:
        return "".join(map(chr, random.choices(range(0x4E00, 0x9FFF), k=characters)))

    for write in (prose, ideographs):
        old, new = write(limits.MEMORY_CHARACTERS), write(limits.MEMORY_CHARACTERS)
        memory_id = me.call("memory_save", content=old)["memory_id"]
        me.call("memory_update", memory_id=memory_id, expected_version=1, content=new)
        yield f"a memory of {write.__name__}"
        for query in (new[:12], new[:1000]):
            me.call("memory_search", query=query, limit=100)
            yield f"a search for {len(query)} characters of {write.__name__}"
        for page in ("", "/edit", "/history", "/history/2"):
            me.get(f"/memory/{memory_id}{page}")
            yield f"/memory/ID{page} of {write.__name__}"
    for _ in range(20):
        me.call("connection_message_send", to="@owner", body=prose(limits.MESSAGE_CHARACTERS))
    yield "long messages"
    marked = ("*a* [b](c) `d`\n\n" * limits.INLINE_TEXT_BYTES)[: limits.INLINE_TEXT_BYTES]
    file_id = me.call("file_save_text", name=f"{me.interface.name}.md", text=marked)["file_id"]
    me.call("file_read_text", file_id=file_id)
    yield "a long text"
    for page in ("/", "/memory", "/messages", "/messages/owner", "/messages/exchanges", f"/files/{file_id}"):
        me.get(page)
        yield f"{page.replace(file_id, 'ID')} with long texts"
