"""A report's data, tables and R script, as one ZIP file."""

import hashlib
import io
import zipfile

import pandas as pd
from pydantic_core import to_json

from reports.stats import R_SCRIPT
from reports.writing.writer import Writer

README = """\
{title}

data.json            Everything that the report was computed from. Its SHA-256 is the report's
                     data hash: {digest}
*.csv                The analysis tables, in UTF-8. An empty cell is a tie or a missing value.
report_results.csv   The estimates and p values that the report prints, unrounded.
refit.R              Refits the models and compares: Rscript refit.R
                     It needs R with lmerTest, glmmTMB and emmeans, and describes each table.

The files hold participant codes and study days, and no names or dates. They are still medical
data about individuals, and they show settings to which participants are blinded.
"""


def canonical(data: object) -> bytes:
    """The same data give the same bytes."""
    return to_json(data, inf_nan_mode="null", fallback=lambda array: array.tolist())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def archive(out: Writer, data: bytes) -> bytes:
    results = pd.DataFrame(out.results, columns=["analysis", "term", "estimate", "df", "p"])
    tables = {name: table for name, table in out.tables.items() if len(table)}
    title = out.title + " (simulated data)" * out.simulated
    files = {
        "README.txt": README.format(title=title, digest=digest(data)).encode(),
        "refit.R": R_SCRIPT.read_bytes(),
        "data.json": data,
        "report_results.csv": _csv(results),
        **{f"{name}.csv": _csv(table) for name, table in tables.items()},
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as file:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that it can be built again
            entry.external_attr = 0o644 << 16
            file.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _csv(table: pd.DataFrame) -> bytes:
    return table.map(_as_text).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
