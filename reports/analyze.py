"""From a file of comparisons to report.pdf and summary.json. No Django."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from clinic.tables import MAX_BYTES, ReadOptions, TableError
from reports.comparison_file import read_comparisons

# A file gives only the bounds that were observed, and this model assumes nothing about bounds.
DEFAULT_METHOD = "s_ucb"


class AnalysisError(ValueError):
    """The file, the folder or an option cannot be used. The message is for the user."""


def analyze(
    file: Path | str,
    out: Path | str,
    *,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    title: str = "",
    simulated: bool = False,
    categorical: Collection[str] = (),
    log: Collection[str] = (),
    progress: Callable[[float, str], None] | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Write both files into `out` and return the summary. `reading`: see `ReadOptions`."""
    file, out = Path(file), Path(out)
    if seed < 0:
        raise AnalysisError("The seed cannot be negative.")
    with _explained(f"Cannot read {file}"), file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    try:
        read = read_comparisons(
            BytesIO(data), ReadOptions(**reading), categorical=categorical, log=log
        )
    except TableError as error:
        raise AnalysisError(f"{file.name}: {error}") from error

    # Imported late, so that a bad file is refused without waiting for torch.
    from optimizer.engine.methods import MONTHLY
    from reports.preferences import build
    from reports.writing.writer import Heading

    if method not in MONTHLY:
        raise AnalysisError(f"No method is named {method}; there are {', '.join(MONTHLY)}.")
    with _explained(f"Cannot write to {out}"):  # found out now, not after the fits
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    provenance = {"File": file.name, "SHA-256": hashlib.sha256(data).hexdigest()}
    heading = Heading(title or file.name, seed, simulated, provenance, read.notes)
    pdf, summary = build(heading, read.participants, method, progress)
    text = json.dumps(summary, indent=2, allow_nan=False)
    with _explained(f"Cannot write to {out}"):
        (out / "report.pdf").write_bytes(pdf)
        (out / "summary.json").write_text(f"{text}\n", encoding="utf-8")
    return summary


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise AnalysisError(f"{failure}: {str(cause).lower()}.") from error
