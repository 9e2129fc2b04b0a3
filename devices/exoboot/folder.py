"""Where a rig's processes meet: a small folder that only this user can enter."""

import fcntl
import hashlib
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from devices.exoboot.status import Status

# Not the data folder or TMPDIR: a socket's path may have only 108 bytes (104 on macOS), and the
# web process and the worker must agree on it whatever their environments.
ROOT = Path("/tmp")
LOCK_TRIES = 10


class RigFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.socket = path / "socket"
        self.config = path / "config.json"
        self.released = path / "released"  # there once both boots have taken the last stop
        self._lock = path / "lock"
        self._ending = path / "ending.json"

    @classmethod
    def named(cls, name: str) -> "RigFolder":
        home = ROOT / f"trialtune-{os.getuid()}"
        home.mkdir(mode=0o700, exist_ok=True)
        found = home.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise PermissionError(f"{home} must be a folder that only this user can enter.")
        return cls(home / hashlib.sha256(name.encode()).hexdigest()[:20])

    def lock(self) -> BinaryIO:
        """Held until every process that has the file open ends. Raises BlockingIOError if taken."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        file = self._lock.open("wb")
        for _ in range(LOCK_TRIES):  # `in_use` holds it for an instant
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            time.sleep(0.02)
        file.close()
        raise BlockingIOError(f"{self.path} is in use.")

    def in_use(self) -> bool:
        try:
            with self._lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def clear(self) -> None:
        for file in (self.socket, self.released, self._ending):
            file.unlink(missing_ok=True)

    def write_ending(self, status: Status) -> None:
        """The last status, for those who ask once the control process is gone."""
        draft = self._ending.with_suffix(f".{os.getpid()}")
        draft.write_text(status.model_dump_json(), encoding="utf-8")
        draft.replace(self._ending)

    def read_ending(self) -> Status | None:
        try:
            return Status.model_validate_json(self._ending.read_bytes())
        except FileNotFoundError:
            return None
