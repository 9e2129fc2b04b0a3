"""What goes out of one study comes into another, and gives the same data and the same fit."""

import io

import numpy as np
import pytest

from clinic import audit, verification
from devices.profile import device_of
from optimizer.evidence import Evidence
from optimizer.fitting import Fitting
from optimizer.live import sessions
from optimizer.live.history import LiveHistory
from reports.comparison_file import read_comparisons
from surveys.history import History
from tests.builders import Clinic, fresh
from tests.exchange.files import bring, check, export, lived
from tests.optimizer.live.lab import Lab

KINDS = ("configurations", "programs", "comparisons", "task_scores", "phq_9")


def fitting(participant):
    space = device_of(participant.study.protocol).space
    evidence = Evidence.for_tuning(History(participant, audit.cutoff()), space)
    return Fitting(participant, evidence, "s_ucb", seed=1)


def assert_same_answers(ours, theirs):
    assert len(ours) > 0
    for name, values in vars(ours).items():
        np.testing.assert_array_equal(getattr(theirs, name), values)


def without(rows, *columns):
    return sorted([cell for cell in row.items() if cell[0] not in columns] for row in rows)


@pytest.mark.parametrize("format", ["csv", "xlsx", "redcap"])
def test_a_study_moves_to_another_and_gives_the_same_tables_and_fit(clinic, clock, format):
    person, other = lived(clinic, clock), Clinic.create()
    sent = export(clinic, format, identified=True)

    def file(kind):
        if format == "redcap":
            data, dictionary = sent.files["data.csv"], sent.files["dictionary.csv"]
            return {"content": data, "dictionary": dictionary}
        return {"content": sent.content if format == "xlsx" else sent.files[f"{kind}.csv"]}

    for kind in ("participants", *KINDS):
        bring(other, kind, **file(kind))

    before, after = export(clinic, identified=True), export(other, identified=True)
    # What only the clinic knows of a program is not imported.
    lost = ("source", "comparison_id", "tolerated", "start_amplitude", "max_amplitude", "score")
    for table in ("participants", *KINDS):
        assert without(after.rows(table), *lost) == without(before.rows(table), *lost), table
    scores = [float(row["score"]) for row in after.rows("task_scores")]
    assert scores == pytest.approx([-1 / 3] * 2, rel=1e-14)  # a workbook keeps 15 digits
    ours, theirs = fitting(person), fitting(other.study.participants.get())
    assert_same_answers(ours.answers, theirs.answers)
    np.testing.assert_array_equal(ours.tuner.best(), theirs.tuner.best())
    for kind in ("participants", *KINDS):
        for study in (clinic, other):
            again = check(study, kind, **file(kind)).findings
            assert (again.problem, again.added, again.refused) == ("", [], 0), kind
    assert not verification.verify(checkpoints=[]).problems


def test_deidentified_comparisons_alone_give_the_same_answers(clinic, clock):
    person, other = lived(clinic, clock), Clinic.create()
    files = export(clinic).files
    other.consent(other.screen(code="007"), signed_on=person.enrolled_on.replace(year=2026))
    for kind in ("configurations", "comparisons"):
        bring(other, kind, files[f"{kind}.csv"])
    assert_same_answers(fitting(person).answers, fitting(other.study.participants.get()).answers)
    ours, theirs = (export(each).rows("comparisons") for each in (clinic, other))
    lost = ("source", "comparison_id", "program_a", "program_b")
    assert without(theirs, *lost) == without(ours, *lost)
    assert {"day_a", "day_b", "outcome", "phase", "purpose"} <= ours[0].keys()


def test_a_live_study_s_answers_and_optimised_settings_move_without_its_excluded_trial(db, clock):
    lab, other = Lab.by_hand({"trials": 2}), Lab.by_hand()
    session = lab.open(wearer := lab.wearer())
    kept, spoilt = lab.run_trial(session), lab.run_trial(fresh(session), favourite=0.2)
    sessions.exclude_trial(actor=lab.operator, trial=spoilt, reason="A strap was loose")
    sent, twin = export(lab.clinic), other.wearer()

    bring(other.clinic, "comparisons", sent.files["comparisons.csv"])
    bring(other.clinic, "preferred_settings", sent.files["trials.csv"])

    ours, theirs = (LiveHistory(p, audit.cutoff()).answers(lab.space) for p in (wearer, twin))
    assert_same_answers(ours, theirs)
    [analysed] = read_comparisons(io.BytesIO(sent.files["comparisons.csv"])).participants
    np.testing.assert_array_equal(analysed.answers.pairs, ours.pairs)
    assert twin.comparisons.filter(purpose="validation").count() == 2
    [preferred] = other.study.preferred_settings.all()
    assert (preferred.wearer, preferred.values) == (wearer.code, kept.optimised.values)
    assert not check(other.clinic, "preferred_settings", sent.files["trials.csv"]).findings.added
    checks = [row for row in sent.rows("comparisons") if row["optimised"] and row["trial"] == "1"]
    wins = sum(row["optimised"] == row["preferred"] for row in checks)
    assert (len(checks), str(wins)) == (2, sent.rows("trials")[0]["validation_wins"])
