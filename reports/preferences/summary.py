"""The findings as data that strict JSON can hold."""

from typing import Any

from reports.preferences.findings import Analysis, Finding
from reports.preferences.sentences import conclusion, headline
from reports.writing.writer import SOFTWARE, Heading


def summary_data(heading: Heading, analysis: Analysis) -> dict[str, Any]:
    return {
        "title": heading.title,
        "conclusion": headline(analysis),
        "simulated": heading.simulated,
        "method": analysis.method,
        "seed": heading.seed,
        "provenance": {**heading.provenance, "Software": SOFTWARE},
        "notes": list(heading.notes),
        "participants": {finding.code: _participant_data(finding) for finding in analysis.findings},
    }


def _participant_data(finding: Finding) -> dict[str, Any]:
    accuracy = finding.accuracy
    return {
        "status": finding.status.value,
        "conclusion": conclusion(finding),
        "comparisons": finding.comparisons,
        "ties": finding.ties,
        "settings": finding.settings,
        "best": finding.best,
        "best_is_supported": finding.has_optimum,
        "p_value": finding.p_value,
        "cv_accuracy": _rounded(accuracy.accuracy if accuracy else None),
        "cv_sd": _rounded(accuracy.sd if accuracy else None),
        "signal_to_noise": _rounded(finding.signal_to_noise),
        "days_due": finding.participant.days_due,
        "days_answered": finding.participant.days_answered,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
