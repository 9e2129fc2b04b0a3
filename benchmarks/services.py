"""Private PostgreSQL and Redis servers on loopback, for the tests and the fault run."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg
import redis


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(done: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.2)


@dataclass
class Service:
    url: str
    command: list[str]
    answers: Callable[[str], bool]
    options: dict[str, Any] = field(default_factory=dict)  # for Popen
    process: subprocess.Popen[bytes] | None = None

    def revive(self) -> None:
        """Start it unless it runs, as a service manager would."""
        if self.process is None or self.process.poll() is not None:
            quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self.process = subprocess.Popen(self.command, **(quiet | self.options))

    def is_up(self) -> bool:
        self.revive()
        return self.answers(self.url)

    def stop(self, how: int = signal.SIGINT) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    @contextmanager
    def running(self) -> Iterator["Service"]:
        try:
            wait_until(self.is_up, self.command[0], 60)
            yield self
        finally:
            self.stop()


def program(name: str) -> str:
    """Debian keeps PostgreSQL's programs, and nginx, off a user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    raise FileNotFoundError(f"{name} is not installed. See .ci/run for Debian's packages.")


def postgresql(directory: Path, *options: str) -> Service:
    """In a new folder. As root it runs as `postgres`, who must be able to reach that folder."""
    directory.mkdir(mode=0o700)
    owner: dict[str, Any] = {"cwd": directory}
    if os.geteuid() == 0:
        shutil.chown(directory, "postgres")
        owner["user"] = "postgres"
    initdb = [program("initdb"), "-D", ".", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
    subprocess.run([*initdb, "--locale=C.UTF-8"], check=True, stdout=subprocess.DEVNULL, **owner)
    port = free_port()
    command = [program("postgres"), "-D", ".", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    url = f"postgres://postgres@127.0.0.1:{port}"
    return Service(url, [*command, *options], _postgresql_answers, owner)


def redis_server(directory: Path, *options: str) -> Service:
    directory.mkdir()
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    url = f"redis://127.0.0.1:{port}"
    return Service(url, [*command, *options], _redis_answers, {"cwd": directory})


def _postgresql_answers(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


def _redis_answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(url) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False
