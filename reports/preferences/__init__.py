"""The preference report, from plain data. No Django. It may load torch: only workers import it."""

from collections.abc import Sequence
from typing import Any

from reports.participant_data import ParticipantData
from reports.preferences import accuracy, maps
from reports.preferences.findings import Analysis
from reports.preferences.summary import summary_data
from reports.writing.analyses import ZHAO
from reports.writing.writer import Heading, Progress, Writer

CHAPTERS = {
    "Results by participant": maps.results,
    "Compliance": accuracy.compliance,
    "Preference maps": maps.preference_maps,
    "Cross-validation accuracy": accuracy.cross_validation,
    "Month-ahead validation": accuracy.month_ahead,
    "Compliance, signal-to-noise ratio and accuracy": accuracy.explanations,
}


def build(
    heading: Heading,
    participants: Sequence[ParticipantData],
    method: str,
    progress: Progress | None = None,
) -> tuple[bytes, dict[str, Any]]:
    """The PDF for a file of comparisons, and its figures as data."""
    out = Writer(heading, "Preference report", progress)
    out.methods["The paper"] = ZHAO
    analysis = Analysis(method, heading.seed, tested_only=True).of(participants, out.progress)
    out.write(CHAPTERS if participants else dict([*CHAPTERS.items()][:1]), analysis, (0.5, 0.95))
    return out.finish(), summary_data(heading, analysis)
