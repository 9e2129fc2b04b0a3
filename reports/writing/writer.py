"""A report in the making: chapters add their pages, and their share of summary and methods."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from clinic.pdf import Document
from reports.stats import Finding, NotEstimable, Result
from reports.writing import wording
from reports.writing.wording import NBSP, Show, fixed, p_value

log = logging.getLogger(__name__)

Progress = Callable[[float, str], None]  # the share that is done, and what is under way
SOFTWARE = f"trialtune {version('trialtune')}"
HEADLINE, PAPER, CHECK = "Headline", "As in the paper", "Check"


@dataclass(frozen=True)
class Heading:
    """What a report is about, and where its data came from."""

    title: str
    seed: int = 0
    simulated: bool = False
    provenance: Mapping[str, str] = field(default_factory=dict)  # label to text
    notes: Sequence[str] = ()
    scope: str = ""  # follows the kind of report, under the title


class Row(NamedTuple):
    """One line of a table of tests."""

    role: str
    result: Result
    key: tuple[str, str]  # what the R script calls it: analysis and term
    about: str = ""  # the measure, where the table has several
    show: Show = wording.number


class Writer(Document):
    def __init__(self, heading: Heading, kind: str, progress: Progress | None = None) -> None:
        subtitle = ". ".join(filter(None, [kind, heading.scope]))
        super().__init__(heading.title, subtitle, heading.simulated)
        self.about, self.seed = heading, heading.seed
        self.progress: Progress = progress or (lambda _share, _step: None)
        self.headline = ""
        self.summary: list[tuple[str, str]] = []  # topic and sentences
        self.warnings: list[str] = []  # for the first page
        self.methods: dict[str, str] = {}
        self.tables: dict[str, pd.DataFrame] = {}  # for the download, by file name
        self.results: list[tuple[str, str, float, float | None, float | None]] = []
        self.failed: list[str] = []

    def write(
        self,
        chapters: Mapping[str, Callable[["Writer", Any], None]],
        data: Any,
        shares: tuple[float, float],
    ) -> None:
        """Each chapter by itself, so that one that fails costs no other."""
        for done, (title, chapter) in enumerate(chapters.items()):
            self.progress(shares[0] + (shares[1] - shares[0]) * done / len(chapters), title)
            self.heading(title, room=55)
            said, recorded = len(self.summary), len(self.results)
            try:
                with self.all_or_nothing():
                    chapter(self, data)
            except Exception:
                log.exception("A section of a report failed: %s", title)
                del self.summary[said:], self.results[recorded:]
                self.failed.append(title)
                self.notice(
                    "An unexpected error stopped this section, so it gives no results. The other "
                    "sections do not depend on it. The log has the details."
                )

    def paragraph(self, text: str, *style: Any, **lead: Any) -> None:
        """A line never ends inside "p = 0.03"."""
        super().paragraph(re.sub(r"\bp ([=<]) ", rf"p{NBSP}\1{NBSP}", text), *style, **lead)

    def conclude(self, topic: str, sentences: str) -> None:
        """Print a result here, and again on the first page."""
        self.paragraph(sentences)
        self.summary.append((f"{topic}.", sentences))

    def record(
        self, key: tuple[str, str], estimate: float, df: float | None = None, p: float | None = None
    ) -> None:
        """Keep a printed figure, for the R script to compare with its own."""
        self.results.append((*key, estimate, df, p))

    def tests(self, rows: Iterable[Row], caption: str, estimate: str = "Estimate") -> None:
        """A table of the tests that could be made. Below it, their cautions and why others not."""
        rows = list(rows)
        made = [(row, row.result) for row in rows if isinstance(row.result, Finding)]
        holm = any(finding.p_holm is not None for _, finding in made)
        for row, finding in made:
            self.record(row.key, finding.estimate, finding.df, finding.p)
            if finding.p_holm is not None:
                key = (row.key[0], f"{row.key[1]} Holm")
                self.record(key, finding.estimate, finding.df, finding.p_holm)
        lines: list[list[str]] = []
        titles, shaded = [], []
        for about, group in groupby(made, key=lambda each: each[0].about):
            if about:
                titles.append(len(lines))
                lines.append([about] + [""] * (4 + holm))
            for row, finding in group:
                shaded += [len(lines)] * (row.role == HEADLINE)
                lines.append(_cells(row, finding) + [p_value(finding.p_holm)] * holm)
        if made:
            header = ["Analysis", "Unit, n", f"{estimate} (95%{NBSP}CI)", "Statistic", "p"]
            self.table(
                header + ["Holm p"] * holm,
                lines,
                caption=caption,
                widths=[32, 14, 22, 10, 11] + [10.5] * holm,
                right=range(2, 6),
                shaded=shaded,
                titles=titles,
                size=7.5,
            )
        self._remark_on(rows, all_rows=re.split("[.,]", caption)[0])

    def _remark_on(self, rows: list[Row], all_rows: str) -> None:
        remarks: dict[str, list[str]] = {}
        for row in rows:
            name = f"{row.about} ({row.role.lower()})" if row.about else row.role
            if isinstance(row.result, NotEstimable):
                remarks.setdefault(f"Not estimated. {row.result.reason}", []).append(name)
            else:
                for note in row.result.notes:
                    remarks.setdefault(note, []).append(name)
        for remark, names in remarks.items():
            which = "; ".join(names) if len(names) < len(rows) else all_rows
            self.paragraph(remark, "note", lead=f"{which}:")

    def finish(self) -> bytes:
        """Add methods, source and the first page, and give the PDF."""
        self.progress(0.95, "Laying out the pages")
        if self.methods:
            self.heading("Methods", room=60)
            self.facts(self.methods)
        self.heading("Source of the data", room=60)
        libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas"))
        self.facts(
            {**self.about.provenance, "Seed": self.seed, "Software": f"{SOFTWARE} ({libraries})"}
        )
        self.bullets(self.about.notes)
        with self.first_page("Summary"):
            if self.headline:
                self.paragraph(self.headline, "strong")
            if self.failed:
                self.notice(f"These sections could not be built: {'; '.join(self.failed)}.")
            for warning in self.warnings:
                self.notice(warning)
            for topic, sentences in self.summary:
                self.paragraph(sentences, lead=topic)
        return self.render()


def _cells(row: Row, finding: Finding) -> list[str]:
    method, show = finding.method, row.show
    statistic = "exact"
    if finding.statistic is not None:
        name = "z" if finding.df is None else f"t({round(finding.df, 1):g})"
        statistic = f"{name}\n{fixed(finding.statistic, 2)}"
    return [
        f"{row.role}. {method.name}",
        f"{method.unit}\n{finding.n:,}",
        f"{show(finding.estimate)}\n({show(finding.lower)} to {show(finding.upper)})",
        statistic,
        f"{p_value(finding.p)}\n{method.sidedness}",
    ]
