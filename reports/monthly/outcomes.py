"""The chapters on validation sessions and on questionnaires."""

import pandas as pd

from reports import stats
from reports.monthly.data import MonthlyStudy
from reports.preferences.findings import Analysis
from reports.stats.accuracy import Accuracy
from reports.writing import analyses
from reports.writing.wording import NOT_ESTIMATED, accuracy, counted, fixed, listed, mean_and_sd
from reports.writing.writer import Writer


def prospective(out: Writer, _: Analysis, study: MonthlyStudy) -> None:
    rows = [(c.code, p.correct, p.top_four) for c in study.courses for p in c.predictions]
    if not rows:
        out.conclude("Prospective validation", "No prediction had been frozen and then tested.")
        return
    table = pd.DataFrame(rows, columns=["participant", "correct", "top_four"])
    table = out.tables["prospective"] = table.astype({"correct": float, "top_four": int})
    result = stats.prospective_table(table)
    every, top = result.all_comparisons, result.top_four
    out.conclude(
        "Prospective validation",
        f"Predictions that were frozen beforehand came true in "
        f"{analyses.tally(every.correct, every.total)} comparisons. "
        f"{analyses.against_chance(every)} Among those that involved the model's top four, "
        f"{analyses.tally(top.correct, top.total)} came true.",
    )
    lines = [
        [own.participant, *_own(every, own.participant), *_own(top, own.participant), own.ties]
        for own in every.participants
    ]
    if len(lines) > 1:
        means = [mean_and_sd(each.mean, each.sd, accuracy) for each in (every, top)]
        lines.append(["Mean (SD)", "", means[0], "", means[1], ""])
        pooled = [cell for each in (every, top) for cell in _cells(each.correct, each.total)]
        lines.append(["Pooled", *pooled, every.ties])
    out.table(
        ["Participant", "All comparisons", "Accuracy", "Top four", "Accuracy", "Undecided"],
        lines,
        right=range(1, 6),
        shaded=range(len(every.participants), len(lines)),
        caption=(
            "Correct predictions in validation sessions, as in Table II of Zhao et al. Undecided "
            "comparisons (a tie, unsure, or a prediction of exactly 50%) are counted, and left out "
            "of the accuracy."
        ),
    )
    out.tests(
        analyses.accuracy_rows(every, "prospective", "All comparisons")
        + analyses.accuracy_rows(top, "top four", "Top four"),
        "Prospective accuracy against 50%.",
        "Accuracy",
    )
    out.methods["Prospective validation"] = (
        "Settings that the participant had used are tried one after another in the clinic, each "
        "compared with the one before. The predictions are those stored before the session. A "
        "comparison is among the top four if at least one of its settings is; Zhao et al. do not "
        "define this, and it is inferred from their counts."
    )
    out.methods |= {"Tests": analyses.HEADLINES, "Mixed models": analyses.MIXED_MODELS}


def _own(result: Accuracy, code: str) -> list[str]:
    own = next((own for own in result.participants if own.participant == code), None)
    return _cells(own.correct, own.total) if own else _cells(0, 0)


def _cells(correct: int, total: int) -> list[str]:
    return [analyses.tally(correct, total), accuracy(correct / total) if total else NOT_ESTIMATED]


def quality_of_life(out: Writer, _: Analysis, study: MonthlyStudy) -> None:
    scores = [(course.code, score) for course in study.courses for score in course.scores]
    if not scores:
        out.paragraph("No questionnaire had been scored by the cut-off.")
        return
    table = out.tables["quality_of_life"] = pd.DataFrame(
        [(code, score.scale, score.visit, score.value) for code, score in scores],
        columns=["participant", "scale", "visit", "score"],
    )
    trends = stats.quality_of_life_trends(table)
    readings = {score.scale: score.reading for _, score in scores}
    alone = table["participant"].nunique() == 1
    out.conclude(
        "Quality of life",
        f"The records hold {counted(len(table), 'score')} on {counted(len(trends), 'scale')}. "
        + (_first_and_last(table) if alone else analyses.trends_in_words(trends, "visit")),
    )
    out.paragraph("There is no control group, so a trend need not be due to the treatment.")
    measured = table.rename(columns={"scale": "measure", "visit": "time", "score": "value"})
    out.figure(
        analyses.trend_figure(trends, measured, "Visit", readings),
        "Questionnaire scores by visit." + " Visit −1 is the baseline." * (min(table["visit"]) < 0),
    )
    out.table(
        ["Scale", "Participants", "Scores", "First score", "Last score", "Change"],
        [_change(str(scale), rows) for scale, rows in table.groupby("scale", sort=False)],
        right=range(1, 6),
        caption=(
            "Mean (SD) of each participant's first and last score, and of the change in those who "
            "have two."
        ),
    )
    analyses.trend_tests(out, trends, "Change in score per visit, with Holm's correction.")
    out.methods["Quality of life"] = (
        "Raw scale scores against visit number, by a linear mixed model with a random intercept "
        "and slope. Holm's correction is over the scales. Unscheduled visits have no number and "
        "are left out. Missing scores are not imputed, and are taken to be missing at random."
    )
    out.methods |= {"Tests": analyses.HEADLINES, "Mixed models": analyses.MIXED_MODELS}


def _first_and_last(table: pd.DataFrame) -> str:
    scales = table.sort_values("visit", kind="stable").groupby("scale", sort=False)["score"]
    ends = [f"{name} {s.iloc[0]:.3g} to {s.iloc[-1]:.3g}" for name, s in scales if len(s) > 1]
    return f"From first to last: {listed(ends)}." if ends else "No scale has two scores yet."


def _change(scale: str, rows: pd.DataFrame) -> list[object]:
    own = rows.sort_values("visit").groupby("participant")["score"]
    change = (own.last() - own.first())[own.size() > 1]
    described = [mean_and_sd(v.mean(), v.std(), fixed) for v in (own.first(), own.last(), change)]
    return [scale, own.ngroups, len(rows), *described]
