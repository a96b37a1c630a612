"""The client commands, run against the test's own server, and an unreliable network between the two."""

import http.client
import os
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import trio

from .process import Installation


class Shell:
    """`Installation`'s `run`, `json` and `fails` with an assistant's key, leaving the server free to answer."""

    def __init__(self, assistant, folder, url=None):
        self.folder = folder
        self._installation = Installation(folder / "no-data")
        self._installation.environment = {
            "RYVNA_URL": url or assistant.server.url,
            "RYVNA_API_KEY": assistant.key,
        }
        self.environment = os.environ | self._installation.environment
        self.run, self.json, self.fails = (
            partial(self._in_thread, name) for name in ("run", "json", "fails")
        )

    async def _in_thread(self, method, *args, **options):
        return await trio.to_thread.run_sync(
            partial(getattr(self._installation, method), *args, cwd=self.folder, **options)
        )

    async def script(self, script):
        """Run a line of bash, with `ryvna` on its path."""
        path = os.pathsep.join([os.path.dirname(self._installation.program), os.environ["PATH"]])  # noqa: PTH120
        return await trio.run_process(
            ["bash", "-c", script],
            env=self.environment | {"PATH": path},
            cwd=self.folder,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )

    async def on_terminal(self, *args, columns=80):
        """All that a command writes to a terminal."""
        import pty

        ours, theirs = pty.openpty()
        environment = self.environment | {"COLUMNS": str(columns), "TERM": "xterm"}
        process = await trio.lowlevel.open_process(
            [self._installation.program, *args],
            env=environment,
            cwd=self.folder,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        shown = b""
        async with trio.lowlevel.FdStream(ours) as terminal:
            with suppress(trio.BrokenResourceError):
                async for piece in terminal:
                    shown += piece
        await process.wait()
        return shown.decode()


def answer(status, body=b"", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return SimpleNamespace(status=status, body=body, headers={"content-length": len(body)} | headers)


@contextmanager
def relay(port, meddle, tls=None):
    """A proxy on loopback. `meddle(request, forward)` returns an answer, or None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = SimpleNamespace(method=self.command, path=self.path, headers=headers, body=body)
            proxy.requests.append(request)
            if reply := meddle(request, partial(forward, request)):
                self.send_response_only(reply.status)
                for name, value in (reply.headers | {"connection": "close"}).items():
                    self.send_header(name, value)
                with suppress(ConnectionError):  # The caller of a held request may be gone.
                    self.end_headers()
                    self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = relay

    def forward(request):
        upstream = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        upstream.request(request.method, request.path, request.body or None, request.headers)
        with upstream.getresponse() as response:
            reply = answer(response.status, response.read())
        upstream.close()
        return reply

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        proxy.requests, proxy.url = [], f"{'https' if tls else 'http'}://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
