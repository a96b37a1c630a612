"""The floor: Hypercorn as it comes, with nothing of Ryvna on it, which hands back the answers it was given."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import msgspec
import trio
from hypercorn.trio import serve

from ryvna.server.hosting import hypercorn_config, listen
from ryvna.server.tuning import tune_runtime

_answers: Iterator[tuple[dict[str, Any], dict[str, Any]]] = iter(())


def _events(status: int, content_type: bytes, body: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
    return (
        {"type": "http.response.start", "status": status, "headers": headers},
        {"type": "http.response.body", "body": body},
    )


async def app(scope: Any, receive: Any, send: Any) -> None:
    global _answers
    if scope["type"] == "lifespan":
        for _ in ("startup", "shutdown"):
            await send({"type": (await receive())["type"] + ".complete"})
        return
    request, more = b"", True
    while more:
        event = await receive()
        request += event.get("body", b"")
        more = event.get("more_body", False)
    if scope["path"] == "/floor/answers":  # The status, content type and body of each answer to come.
        _answers = cycle([_events(*answer) for answer in msgspec.msgpack.decode(request)])
    start, body = next(_answers)
    await send(start)
    await send(body)


if __name__ == "__main__":
    listener = listen("127.0.0.1", 0)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    config = hypercorn_config(listener)
    tune_runtime()
    trio.run(serve, app, config)
