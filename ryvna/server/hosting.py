"""Running the app under Hypercorn, from the listening socket to a clean stop."""

import logging
import os
import signal
import socket
import ssl
from collections.abc import Awaitable, Callable

import hypercorn.trio
import trio
from hypercorn.config import Config

from ..core.errors import invalid
from ..service import loops
from ..service.service import Service
from ..service.settings import Settings
from .app import open_app
from .sockets import repair_hypercorn
from .tuning import keep_tidy, tune_runtime

log = logging.getLogger(__name__)

# Longer than the minute for which proxies and clients keep a socket, so that they close first.
IDLE_SOCKET_SECONDS = 75
# A peer that takes nothing for this long is dropped.
STALLED_PEER_SECONDS = 120
FINISH_REQUESTS_SECONDS = 2.5
STOP_SECONDS = 4.5


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=1024, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        raise invalid(
            f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port."
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_PEER_SECONDS * 1000)
    return listener


def check_certificate(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                settings.tls_cert, settings.tls_key, password=""
            )
        except OSError as error:
            raise invalid(
                f"RYVNA_TLS_CERT and RYVNA_TLS_KEY are not a PEM certificate and its key: {error}"
            ) from None


def hypercorn_config(listener: socket.socket) -> Config:
    """Hypercorn takes the socket over, and closes it."""
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.backlog = 1024
    config.keep_alive_timeout = IDLE_SOCKET_SECONDS
    config.keep_alive_max_requests = 2**62
    config.graceful_timeout = FINISH_REQUESTS_SECONDS
    config.include_server_header = False
    config.alpn_protocols = ["http/1.1"]
    config.errorlog = logging.getLogger("hypercorn")
    return config


async def serve(
    service: Service,
    listener: socket.socket,
    stop: Callable[[], Awaitable[object]],
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until `stop` returns. Then answer the waiting calls, finish the writes, and return."""

    async def stopped() -> None:
        await stop()
        service.begin_closing()

    async def host(app: hypercorn.typing.Framework, task_status: trio.TaskStatus[list[str]]) -> None:
        repair_hypercorn()
        config = hypercorn_config(listener)
        config.certfile, config.keyfile = service.settings.tls_cert or None, service.settings.tls_key or None
        await hypercorn.trio.serve(app, config, shutdown_trigger=stopped, task_status=task_status)

    async with loops.running(service), open_app(service) as app, trio.open_nursery() as nursery:
        await nursery.start(host, app)
        task_status.started()


async def serve_until_signalled(service: Service, listener: socket.socket, ready: Callable[[], None]) -> None:
    stop = trio.Event()

    async def watch_signals(task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            task_status.started()
            await anext(signals)
            stop.set()
            await trio.sleep(STOP_SECONDS)
            # Hypercorn cannot be cancelled while a client refuses to read. Whatever was answered is on disk.
            log.warning("Stopping without waiting longer for a client")
            os._exit(0)

    async def host(task_status: trio.TaskStatus[None]) -> None:
        await serve(service, listener, stop.wait, task_status)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        await nursery.start(watch_signals)
        await nursery.start(host)
        tune_runtime()
        nursery.start_soon(keep_tidy)
        ready()
