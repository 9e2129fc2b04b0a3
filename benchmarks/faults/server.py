"""The server under test, and what is done to it."""

import errno
import os
import random
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests

from benchmarks.services import Service, free_port


class Server:
    """Starts again whatever a service manager would: the command, PostgreSQL and Redis."""

    def __init__(self, place: Any, services: dict[str, Service]) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [*place.program, "serve", "--port", str(port), "--web", "2", "--workers", "2"]
        self.command = Service(self.url, command, _healthy, {"env": place.env, "cwd": place.cwd})
        self.services = services

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()

        def manage() -> None:
            while not ended.wait(0.5):
                for service in (*self.services.values(), self.command):
                    service.revive()

        manager = threading.Thread(target=manage)
        manager.start()
        try:
            yield
        finally:
            ended.set()
            manager.join()
            self.command.stop()

    def is_healthy(self) -> bool:
        return _healthy(self.url)

    def kill(self, rng: random.Random) -> str | None:
        """SIGKILL something that runs, and name it. Only this script's descendants qualify."""
        kinds = ["web", "worker", "beat", *self.services]
        kind = "everything" if rng.random() < 0.03 else rng.choice(kinds)
        command = _pid(self.command)
        supervisors = _children(command)
        supervised = {pid: _role(pid) for pid in _children(supervisors)}
        if kind == "everything":
            victims = [*command, *supervisors, *supervised] if supervised else []
        elif kind in self.services:
            victims = _pid(self.services[kind])
        else:
            candidates = [pid for pid, role in supervised.items() if role == kind]
            victims = rng.sample(candidates, min(1, len(candidates)))
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return kind if victims else None


def _pid(service: Service) -> list[int]:
    process: subprocess.Popen[bytes] | None = service.process
    return [process.pid] if process and process.poll() is None else []


def _children(parents: list[int]) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if int(parent) in parents and state != "Z":
                found.append(int(stat.parent.name))
    return sorted(found)


def _role(pid: int) -> str:
    """The word after `python -m trialtune.process`."""
    with suppress(OSError, IndexError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[3]
    return ""


def _healthy(url: str) -> bool:
    with suppress(requests.RequestException):
        return requests.get(f"{url}/health/", timeout=30).ok
    return False


def fill(ballast: Path) -> None:
    """Take whatever space is free on the ballast's file system."""
    with ballast.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
