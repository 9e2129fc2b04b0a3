"""Log lines that say what went wrong and where, but hold no token and no health data."""

import logging
import re
import traceback
from collections.abc import Iterator
from types import TracebackType

# Secrets are long unbroken runs of letters and digits, among them at least one digit.
SECRET = re.compile(r"(?=[0-9A-Za-z]*[0-9])[0-9A-Za-z]{24,}")
# A path that a server or Django quotes, as in "Exception while serving /p/…".
QUOTED_PATH = re.compile(r"(?<![\w/.:])(/[\w-]{0,20})[/?].+", re.DOTALL)
# By name, since every driver has its own. These describe the machine, never a record.
ABOUT_SERVICES = {"OperationalError", "InterfaceError", "ImportError", "ImproperlyConfigured"}


class PrivateFormatter(logging.Formatter):
    """An exception's message may quote any value, so only its type and its frames are kept."""

    def format(self, record: logging.LogRecord) -> str:
        message, error = record.getMessage(), record.exc_info[1] if record.exc_info else None
        chain = list(_chain(error))
        for each in chain:
            for text in filter(None, (repr(each), str(each))):
                message = message.replace(text, type(each).__name__)
        if record.name.startswith(("django", "waitress", "axes")):
            message = QUOTED_PATH.sub(r"\1/…", message)
        if match := getattr(getattr(record, "request", None), "resolver_match", None):
            message += f" ({match.view_name})"
        head = f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"
        lines = [head, *(_frames(each.__traceback__) + _describe(each) for each in chain[::-1])]
        return SECRET.sub("…", "\n".join(lines))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _frames(trace: TracebackType | None) -> str:
    return "Traceback (most recent call last):\n" + "".join(traceback.format_tb(trace))


def _describe(error: BaseException) -> str:
    kind = type(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{kind.__name__}: {error.strerror}"
    if ABOUT_SERVICES & {each.__name__ for each in kind.__mro__}:
        return f"{kind.__name__}: {str(error).partition(chr(10))[0]}"
    return kind.__name__
