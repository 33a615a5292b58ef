"""Uvicorn on a thread of its own, so that a script or a notebook can go on beside it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import uvicorn
from starlette.types import ASGIApp

from mnemogym.errors import UsageError
from mnemogym.settings import check_whole

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 4_000


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """Take a port, or any free one for 0. Browsers can connect from now on, and wait."""
    check_whole("port", port, 0, 65_535)
    if not host.strip():  # which would mean every network
        raise UsageError(f"`host=` is empty. Leave it out for {LOOPBACK}, this machine alone.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another `port=` or "
            "`host=`."
        ) from error
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[Event]:
    """Serve until the block ends. Replies that are under way are still sent.

    The event is set once the server has ended. In Python 3.11 a thread cannot tell that, as an
    interrupted `join` marks it as ended.
    """
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,  # it would hold recruitment IDs
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    ended = Event()

    def run() -> None:
        try:
            server.run([listener])
        finally:
            ended.set()

    thread = Thread(target=run, daemon=True)
    try:
        thread.start()
        yield ended
    finally:
        server.should_exit = True
        if thread.ident:
            ended.wait()
