"""Straight-line trends in repeated measures: quality of life by visit, and effects of trial."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reports.stats.errors import EstimationError
from reports.stats.findings import (
    Finding,
    Method,
    NotEstimable,
    Result,
    attempt,
    coefficient_finding,
    mean_finding,
    require_participants,
    with_holm,
)
from reports.stats.fit import MixedFit
from reports.stats.mixed import fit_mixed
from reports.stats.tables import require_binary, require_one_row_each, tidy

ACCURACY = "Validation accuracy"

RANDOM_SLOPES = Method("Linear mixed model with random slopes, Satterthwaite's t", "participant")
OWN_SLOPES = Method("t test of participants' own slopes", "participant")
RANDOM_INTERCEPT = Method("Linear mixed model with a random intercept only", "measurement")


@dataclass(frozen=True, eq=False)
class Trend:
    """The estimates are changes per visit or per trial."""

    measure: str
    headline: Result  # with p_holm across the measures
    paper: Result
    line: pd.DataFrame | NotEstimable  # time, mean, lower, upper; from the random-slopes model


def quality_of_life_trends(scores: pd.DataFrame) -> tuple[Trend, ...]:
    """Columns participant, scale, visit, score. One trend per scale, in order of appearance."""
    table = tidy(scores, ["participant", "scale"], ["visit", "score"])
    return _trends(table.rename(columns={"scale": "measure", "visit": "time", "score": "value"}))


def trial_effects(choices: pd.DataFrame, optima: pd.DataFrame) -> tuple[Trend, ...]:
    """Trends over trials in validation accuracy, then in each optimised parameter.

    `choices` has participant, trial, correct; `optima` has participant, trial, parameter, value.
    """
    choices = tidy(choices, ["participant"], ["trial", "correct"])
    require_binary(choices["correct"])
    optima = tidy(optima, ["participant", "parameter"], ["trial", "value"])
    require_one_row_each(optima, ["participant", "trial", "parameter"])
    accuracies = choices.groupby(["participant", "trial"], sort=False)["correct"].mean()
    table = pd.concat([accuracies.reset_index(name="value").assign(parameter=ACCURACY), optima])
    return _trends(table.rename(columns={"parameter": "measure", "trial": "time"}))


def _trends(table: pd.DataFrame) -> tuple[Trend, ...]:
    measures = table.groupby("measure", sort=False)
    trends = [_trend(str(measure), rows.dropna()) for measure, rows in measures]
    adjusted = with_holm([trend.headline for trend in trends])
    return tuple(replace(t, headline=h) for t, h in zip(trends, adjusted, strict=True))


def _trend(measure: str, rows: pd.DataFrame) -> Trend:
    slopes = pd.Series(
        [
            np.polyfit(own["time"] - own["time"].mean(), own["value"] - own["value"].iloc[0], 1)[0]
            for _, own in rows.groupby("participant", sort=False)
            if own["time"].nunique() > 1
        ]
    )

    def fit(random: str) -> MixedFit:
        require_participants(len(slopes))
        model = fit_mixed(f"value ~ time + ({random}|participant)", rows).require_estimates()
        if model.df["time"] < 1:  # t then has no mean, and its interval runs into the millions
            raise EstimationError("The data leave its slope less than one degree of freedom.")
        return model

    paper = attempt(lambda: coefficient_finding(RANDOM_INTERCEPT, fit("1"), "time"))
    sloped = attempt(partial(fit, "time"))
    if isinstance(sloped, NotEstimable):
        return Trend(measure, attempt(lambda: _own_slopes(slopes, sloped.reason)), paper, sloped)
    times = pd.DataFrame({"time": np.linspace(rows["time"].min(), rows["time"].max(), 41)})
    headline = coefficient_finding(RANDOM_SLOPES, sloped, "time")
    return Trend(measure, headline, paper, times.join(sloped.predict(times)))


def _own_slopes(slopes: pd.Series, reason: str) -> Finding:
    """The same question without the model, which two trials each cannot support."""
    note = f"The random-slopes model could not be used. {reason}"
    return replace(mean_finding(OWN_SLOPES, slopes), notes=(note,))
