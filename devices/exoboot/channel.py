"""Requests over a local socket: one line of JSON each way, one connection for each."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

LONGEST_REQUEST = 8192
REPLY_BUFFER = 1 << 17  # a whole reply fits, so sending never waits for the reader
MOST_CONNECTIONS = 64
SPIN_S = 0.0003  # the kernel wakes a sleeper late by about this much


def ask(path: Path, request: bytes, timeout_s: float) -> bytes:
    """Raises TimeoutError if there is no reply in time, and another OSError if nobody is there."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_s)
        connection.connect(str(path))
        connection.sendall(request + b"\n")
        with connection.makefile("rb") as stream:
            reply = stream.readline()
    if not reply.endswith(b"\n"):
        raise ConnectionResetError("The control process did not finish its reply.")
    return reply


class Server:
    """Answers between ticks. A slow, silent or vanished client cannot make it wait."""

    def __init__(self, path: Path, answer: Callable[[bytes], bytes]) -> None:
        self._answer = answer
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        path.chmod(0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._selector = selectors.SelectSelector()  # epoll and poll round up to a whole ms
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._received: dict[socket.socket, bytes] = {}

    def serve_until(self, deadline_s: float) -> None:
        """Even when late it looks once, so that an overloaded loop still hears Stop."""
        while True:
            wait_s = max(0.0, deadline_s - SPIN_S - time.monotonic())
            ready = {key.fileobj for key, _ in self._selector.select(wait_s)}
            for connection in [c for c in self._received if c in ready]:
                self._receive(connection)
            if self._listener in ready:
                self._accept()
            if time.monotonic() >= deadline_s - SPIN_S:
                break
        while time.monotonic() < deadline_s:
            pass

    def close(self) -> None:
        for connection in list(self._received):
            self._drop(connection)
        self._listener.close()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if len(self._received) >= MOST_CONNECTIONS:
            self._drop(next(iter(self._received)))  # the oldest, so that none can lock Stop out
        connection.setblocking(False)
        self._received[connection] = b""
        self._selector.register(connection, selectors.EVENT_READ)
        self._receive(connection)

    def _receive(self, connection: socket.socket) -> None:
        try:
            chunk = connection.recv(LONGEST_REQUEST)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        request = self._received[connection] = self._received[connection] + chunk
        if request.endswith(b"\n"):
            reply = self._answer(request)
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, REPLY_BUFFER)
                connection.send(reply + b"\n")
        elif chunk and len(request) < LONGEST_REQUEST:
            return
        self._drop(connection)

    def _drop(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._received[connection]
        connection.close()
