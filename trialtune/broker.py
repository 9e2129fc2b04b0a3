"""Celery's filesystem broker, made to survive a kill or a full disk in the middle of a write.

Kombu's own writes messages and its exchange table in place. A worker that reads half a message
exits, and half a table stops every process until someone removes the file.
"""

import contextlib
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.exceptions import ChannelError
from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    # Every message names its queue, so the table of exchanges can stay in memory.
    supports_fanout = False
    get_table: Any = virtual.Channel.get_table

    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}")
        try:
            draft.write_text(dumps(payload))
            draft.rename(f"{draft}.{queue}.msg")
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise ChannelError("Cannot write to the broker's folder") from error

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            # Of two workers, the one that removes the file has the message. A damaged one, such
            # as a power cut leaves, is dropped: the sweep sends its job again.
            with contextlib.suppress(FileNotFoundError, ValueError):
                content = path.read_bytes()
                path.unlink()
                return loads(content)
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
