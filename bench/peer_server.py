"""mcp-memory-service, from an environment of its own, set up to be as fast as it can and to call nobody."""

import shutil
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from secrets import token_urlsafe

import msgspec

from ryvna.service.model import model_files

from . import servers
from .errors import BenchError, WrongAnswer, expect
from .interfaces import REVISIONS, Call, Data, Mcp
from .load import PATIENCE_SECONDS, Answer, Load

NAME = "mcp-memory-service"
_POLL_SECONDS = 0.1
_SETTINGS = {
    "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
    "MCP_MEMORY_USE_ONNX": "1",
    "MCP_MEMORY_ALLOW_HASH_EMBEDDINGS": "0",
    # Nothing leaves the machine.
    "MCP_MDNS_ENABLED": "false",
    "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # Work that Ryvna does not do. The first would also refuse some saves.
    "MCP_SEMANTIC_DEDUP_ENABLED": "false",
    "MCP_QUALITY_SYSTEM_ENABLED": "false",
    "MCP_BACKUP_ENABLED": "false",
}


class Peer:
    """The interface to a running one. Its tools answer in prose."""

    name = "mcp"

    def __init__(self, load: Load, key: str, database: Path) -> None:
        self.load, self.key, self._database = load, key, database
        self._message = Mcp(load, REVISIONS[0]).message

    def request(self, call: Call) -> bytes:
        headers = {"Authorization": f"Bearer {call.key}", "Content-Type": "application/json"}
        return self.load.request("POST", "/mcp", headers, self._message(call, call.operation))

    def data(self, call: Call, answer: Answer) -> Data:
        match msgspec.json.decode(answer.body):
            case {"id": call.number, "result": {"content": [{"text": text}]} as result}:
                if not result.get("isError"):
                    return {"text": text}
        raise WrongAnswer(f"{call.operation} failed on {NAME}: {answer.body!r:.500}")

    def expect_stored(self, contents: list[str]) -> None:
        with closing(sqlite3.connect(self._database)) as database:
            stored = [content for (content,) in database.execute("SELECT content FROM memories")]
            (vectors,) = database.execute("SELECT count(*) FROM memory_embeddings_rowids").fetchone()
        expect(f"the memories of {NAME}", sorted(stored), sorted(contents))
        expect(f"the vectors of {NAME}", vectors, len(contents))


def version(environment: Path) -> str:
    script = f"from importlib.metadata import version; print(version('{NAME}'))"
    return servers.run([str(environment / "bin" / "python"), "-c", script], {}).strip()


@contextmanager
def start_peer(environment: Path, home: Path, model: Path) -> Iterator[Peer]:
    """It inherits no variable and has an empty home folder, so it finds none of the developer's settings."""
    _lend(model, home / ".cache/mcp_memory/onnx_models" / model_files.NAME / "onnx")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    key, database, log = token_urlsafe(32), home / "memories.db", home / "peer.log"
    settings = _SETTINGS | {"HOME": str(home), "MCP_API_KEY": key, "MCP_MEMORY_SQLITE_PATH": str(database)}
    # What `memory server --http` runs, less the line that it logs for each call.
    command = [str(environment / "bin" / "uvicorn"), "mcp_memory_service.web.app:app", "--no-access-log"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--host=127.0.0.1", f"--port={port}"],
            cwd=home,
            env=settings,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.perf_counter() + PATIENCE_SECONDS
        while "Uvicorn running on" not in log.read_text():
            if process.poll() is not None or time.perf_counter() > deadline:
                raise BenchError(f"{NAME} did not start:\n{log.read_text()}")
            time.sleep(_POLL_SECONDS)
        with closing(Load(f"http://127.0.0.1:{port}")) as load:
            yield Peer(load, key, database)
    finally:
        process.kill()
        process.wait()


def _lend(model: Path, cache: Path) -> None:
    """Ryvna's own int8 weights. Like Ryvna, the peer is spared the padding of every text to 128 tokens."""
    cache.mkdir(parents=True)
    shutil.copy(model / model_files.WEIGHTS.name, cache / "model.onnx")
    tokenizer = msgspec.json.decode((model / model_files.TOKENIZER.name).read_bytes())
    (cache / "tokenizer.json").write_bytes(msgspec.json.encode(tokenizer | {"padding": None}))
