"""The end of the audit trail, kept outside the database to show entries that were cut off.

The file's last line follows the trail. A line that the trail has lost is never written over: it
stays above, so that `verify_audit` goes on reporting it.
"""

import fcntl
import logging
import os
import re
from pathlib import Path

from django.conf import settings

from clinic import chain
from clinic.chain import Link

log = logging.getLogger(__name__)


def file() -> Path:
    return Path(settings.DATA_DIR) / "audit.checkpoint"


def parse(line: str) -> Link | None:
    found = re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", line)
    return Link(int(found[1]), found[2]) if found else None


def read() -> list[str]:
    try:
        with file().open("rb") as kept:
            fcntl.flock(kept, fcntl.LOCK_SH)
            return _lines(kept.read())
    except FileNotFoundError:
        return []


def advance(start: Link, end: Link) -> None:
    """After the commit of the entries from `start` to `end`. Commits arrive here in any order."""
    with os.fdopen(os.open(file(), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        lines = _lines(kept.read())
        last = parse(lines[-1]) if lines else None
        if last and (last == start or chain.holds(last)):
            if last.sequence >= end.sequence:
                return
            lines.pop()
        elif lines:
            log.error("The audit trail does not match its checkpoint. Run trialtune verify_audit.")
        # In place and in one write: that needs no free space, and no flush as a rename does.
        kept.seek(0)
        kept.write("".join(f"{line}\n" for line in (*lines, end)).encode())
        kept.truncate()


def _lines(content: bytes) -> list[str]:
    return content.decode("utf-8-sig", errors="replace").split()
