"""Both reports, written from simulated studies."""

import io
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from benchmarks import simulated_reports as simulate
from optimizer.engine.interface import Answers
from reports import live, monthly, stats
from reports.live.trials import choices_until
from reports.monthly.data import Course, MonthlyStudy, Prediction
from reports.participant_data import ParticipantData
from reports.writing.writer import Heading, Writer


class Written:
    def __init__(self, kind, study):
        self.out = Writer(Heading("Study"), "Validation report")
        kind.write(self.out, study)
        self.pdf = PdfReader(io.BytesIO(self.out.finish()))
        self.pages = [" ".join(page.extract_text().split()) for page in self.pdf.pages]
        self.text = " ".join(self.pages)


@pytest.mark.parametrize(
    ("counts", "figures"),
    [
        ([(15, 19), (9, 19), (12, 17), (10, 19), (16, 22)], "70.6% 64.5% 0.0387 0.0028"),
        ([(10, 11), (8, 11), (7, 13), (8, 14), (14, 16)], "87.5% 72.4% 0.0208 0.0002"),
    ],
    ids=["all", "top four"],
)
def test_zhao_s_table_two_is_printed_with_its_corrected_figures(counts, figures):
    nothing = Answers.none(2)
    courses = [
        Course(
            ParticipantData(f"P{i}", simulate.STIMULATOR, nothing),
            predictions=[Prediction(n < correct, True) for n in range(total)],
        )
        for i, (correct, total) in enumerate(counts)
    ]
    report = Written(monthly, MonthlyStudy("peak", simulate.STIMULATOR, courses=courses))
    assert not report.out.failed
    assert set(figures.split()) <= set(report.text.split())


def test_a_report_has_a_summary_contents_bookmarks_and_methods():
    study = simulate.monthly(people=3, months=2)
    courses = [replace(course, outcomes={}) for course in study.courses]
    report = Written(monthly, replace(study, courses=courses))
    assert not report.out.failed
    assert "Summary" in report.pages[0]
    assert f"Page 2 of {len(report.pages)} Contents" in report.pages[1]
    chapters = {each.title: each for each in report.pdf.outline if not isinstance(each, list)}
    for title in ("Participant flow", "Movement task", "Quality of life", "Methods"):
        page = report.pdf.get_destination_page_number(chapters[title])
        assert title in report.pages[page]
    figures = sum(len(page.images) for page in report.pdf.pages)
    assert f"Figure {figures}." in report.text
    assert f"Figure {figures + 1}." not in report.text


def test_one_failed_section_costs_no_other(monkeypatch):
    monkeypatch.setattr(stats, "accuracy_by_rmse", lambda *_: 1 / 0)
    report = Written(live, simulate.live(people=3, choices=4))
    assert report.out.failed == ["Accuracy by RMSE"]
    assert "These sections could not be built: Accuracy by RMSE" in report.pages[0]
    assert "of 90 blinded choices" in report.pages[0]
    assert "Delivered and commanded torque differed by" in report.pages[0]


def test_wearers_who_are_always_right_get_a_reason_and_no_test():
    study = simulate.live(people=3, choices=4, space=simulate.STIMULATOR)
    wearers = [
        replace(wearer, trials=[replace(wearer.trials[0], won=np.ones(10))])
        for wearer in study.wearers
    ]
    report = Written(live, replace(study, wearers=wearers))
    assert not report.out.failed
    assert "30 of 30 blinded choices. It was not tested against chance" in report.pages[0]
    assert "eparation" in report.pages[0]
    assert [term for _, term, *_ in report.out.results] == ["pooled"]


@pytest.mark.parametrize(
    ("stays", "expected"), [([1, 1, 1], 1), ([1, 0, 1, 1], 3), ([0, 0, 1], 3), ([1, 1, 0], 3)]
)
def test_choices_until_settled(stays, expected):
    assert choices_until(np.array(stays, bool)) == expected
