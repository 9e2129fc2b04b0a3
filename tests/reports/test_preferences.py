import io
import json
import re

import numpy as np
import pytest
from pypdf import PdfReader

from devices.space import Parameter, Range, Space
from optimizer.engine import methods
from optimizer.engine.interface import A_WON, TIE, Answers
from reports.participant_data import ParticipantData
from reports.preferences import build
from reports.writing.writer import Heading

SPACE = Space(parameters=(Parameter(name="rate", unit="Hz", low=10, high=90, step=10),))
FAVOURITE = 60


def simulated(count, keenness, seed=0):
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.choice(np.arange(10, 91, 10), 2, replace=False) for _ in range(count)])
    felt = -keenness * np.abs(pairs - FAVOURITE) / 10 + rng.standard_normal(pairs.shape)
    return Answers.of(pairs[..., None], np.sign(felt[:, 0] - felt[:, 1]))


def report(*participants, progress=None, **options):
    pdf, summary = build(Heading("Study <4>", 1, **options), participants, "s_ucb", progress)
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]
    return pages, json.loads(json.dumps(summary, allow_nan=False))


@pytest.fixture(scope="module")
def study():
    return report(
        ParticipantData("keen", SPACE, simulated(120, 1.2), days_due=150, days_answered=120),
        ParticipantData("guessing", SPACE, simulated(40, 0)),
        ParticipantData("flawless", SPACE, Answers.of([[[60], [20]], [[60], [90]]] * 10, [1] * 20)),
        ParticipantData("once", SPACE, Answers.of([[[10], [20]]], [A_WON])),
        ParticipantData("ties", SPACE, Answers.of(simulated(12, 0).pairs, [TIE] * 12)),
        ParticipantData("silent", SPACE, Answers.none(1), days_due=0, days_answered=0),
        simulated=True,
        provenance={"Data cut-off": "entry 412"},
    )


def test_a_real_preference_is_found_and_named(study):
    pages, summary = study
    keen = summary["participants"]["keen"]
    assert keen["best"]["rate"] == pytest.approx(FAVOURITE, abs=10)
    assert keen["best_is_supported"]
    assert keen["cv_accuracy"] > 0.7
    assert keen["signal_to_noise"] > summary["participants"]["guessing"]["signal_to_noise"]
    assert f"rate {keen['best']['rate']:g} Hz" in pages[0]
    assert "120 of the 150 days due (80%)" in pages[0]


@pytest.mark.parametrize("code", ["guessing", "once", "ties"])
def test_without_evidence_no_setting_is_called_best(study, code):
    pages, summary = study
    result = summary["participants"][code]
    assert not result["best_is_supported"]
    assert "cannot tell the settings apart" in result["conclusion"]
    assert "Hz" not in result["conclusion"]
    assert f"{code}: {result['conclusion']}" in pages[0]


def test_what_cannot_be_estimated_has_no_number(study):
    results = study[1]["participants"]
    for code in ("once", "ties", "silent"):
        assert {results[code][key] for key in ("cv_accuracy", "signal_to_noise", "p_value")} == {
            None
        }
    assert results["flawless"]["cv_accuracy"] == 1
    assert results["flawless"]["signal_to_noise"] is None


def test_the_report_has_its_sections_source_and_label(study):
    pages, _ = study
    body = " ".join(pages[2:])
    for part in ("Preference maps", "Cross-validation accuracy", "Compliance", "entry 412"):
        assert part in body
    assert all("Simulated data" in page for page in pages)


def test_a_study_without_participants_says_so():
    pages, summary = report()
    assert "There are no participants" in pages[0]
    assert summary["participants"] == {}


def test_a_hundred_participants_keep_the_summary_to_one_page():
    tie = Answers.of([[[10], [20]]], [TIE])
    shares = []
    pages, summary = report(
        *(ParticipantData(f"P{n}", SPACE, tie) for n in range(100)),
        progress=lambda share, _step: shares.append(share),
    )
    assert len(summary["participants"]) == 100
    assert re.match(r"Study <4> Page 2 of \d+ Contents", pages[1])
    assert len(shares) > 100
    assert shares == sorted(shares)


def test_one_failed_fit_does_not_cost_the_others(monkeypatch):
    real_fit = methods.fit

    def fit(method, space, answers, **options):
        if len(answers) == 5:
            raise np.linalg.LinAlgError
        return real_fit(method, space, answers, **options)

    monkeypatch.setattr(methods, "fit", fit)
    pages, summary = report(
        ParticipantData("broken", SPACE, simulated(5, 1)),
        ParticipantData("sound", SPACE, simulated(6, 1)),
    )
    broken, sound = summary["participants"].values()
    assert (broken["status"], broken["best"], broken["comparisons"]) == ("failed", None, 5)
    assert sound["best"]
    assert "The analysis failed for 1 participant (broken)" in pages[0]


@pytest.mark.parametrize("method", methods.MONTHLY)
def test_the_best_estimate_obeys_limits_and_repeats(method):
    answers = Answers.of([[[60], [30]], [[30], [10]]] * 4, [A_WON] * 8)
    participant = ParticipantData("P", SPACE.limited(Range(name="rate", low=10, high=40)), answers)
    first = build(Heading("Study", 3), [participant], method)
    assert first[1]["participants"]["P"]["best"] == {"rate": 30}
    assert build(Heading("Study", 3), [participant], method) == first
