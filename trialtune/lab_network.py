"""A second listener for the lab's network, which serves the tablet and nothing else.

Staff pages, and so passwords and medical records, stay off a network that has no TLS.
"""

import fcntl
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from clinic.models import Installation
from clinic.web import links_are_local


@contextmanager
def announcing(address: str) -> Iterator[None]:
    """The lock ends with the process, so an address never outlives its listener.

    Raises BlockingIOError if another listener has announced itself.
    """
    with _file().open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.truncate(0)
        print(address, end="", file=file, flush=True)
        yield


def tablet_address() -> str:
    """Where a tablet can reach this computer; empty if nowhere."""
    with _file().open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _file().read_text()
    return "" if links_are_local() else settings.PUBLIC_URL


def command() -> str:
    """The demo has a data folder of its own, which the command has to be told."""
    folder = f"TRIALTUNE_DATA_DIR={shlex.quote(str(settings.DATA_DIR))} "
    return folder * Installation.is_simulated() + "trialtune lab_network ADDRESS"


def _file() -> Path:
    return settings.DATA_DIR / "run" / "lab-network"
