"""How often a prediction or a choice was right, against the one in two of chance.

Accuracies are proportions. In a table of answers, `correct` is 1, 0, or missing for a tie.
"""

from dataclasses import dataclass, replace

import pandas as pd
from scipy import stats
from scipy.special import expit

from reports.stats.errors import DataError, EstimationError
from reports.stats.findings import (
    Finding,
    Method,
    NotEstimable,
    Result,
    attempt,
    coefficient_finding,
    mean_finding,
    require_participants,
    t_finding,
    varies,
)
from reports.stats.mixed import NEAR_THE_ENDS, fit_mixed
from reports.stats.tables import (
    number_or_none,
    require_binary,
    require_one_row_each,
    require_proportions,
    tidy,
)

CHANCE = 0.5

PARTICIPANT_T = Method("t test of participants' accuracies", "participant", "one-sided")
MIXED = Method("Binomial mixed model, for a typical participant", "participant", "one-sided")
POOLED = Method("Exact binomial test of all comparisons pooled", "comparison", "one-sided")
REGRESSION = Method("Linear regression of participants' accuracies", "participant")


@dataclass(frozen=True)
class Tally:
    participant: str
    correct: int
    total: int  # without ties
    ties: int

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.total if self.total else None


@dataclass(frozen=True)
class Accuracy:
    participants: tuple[Tally, ...]
    correct: int
    total: int
    ties: int
    mean: float | None  # of the participants' accuracies
    sd: float | None
    headline: Result
    paper: Result
    alternative: Result  # the other sound analysis


@dataclass(frozen=True)
class ProspectiveTable:
    all_comparisons: Accuracy
    top_four: Accuracy


@dataclass(frozen=True)
class Association:
    slope: Finding  # accuracy gained per unit of the covariate
    intercept: float
    correlation: float


def against_chance(answers: pd.DataFrame) -> Accuracy:
    """Columns participant, correct; each comparison once. The headline is the t test."""
    answers = tidy(answers, ["participant"], ["correct"])
    require_binary(answers["correct"])
    groups = answers.groupby("participant", sort=False)["correct"]
    tallies = groups.agg(correct="sum", total="count", rows="size")
    counts = tallies[tallies["total"] > 0].reset_index()
    accuracies = counts["correct"] / counts["total"]
    return Accuracy(
        participants=tuple(
            Tally(str(name), int(correct), total, rows - total)
            for name, correct, total, rows in tallies.itertuples()
        ),
        correct=int(counts["correct"].sum()),
        total=int(counts["total"].sum()),
        ties=int(answers["correct"].isna().sum()),
        mean=number_or_none(accuracies.mean()),
        sd=number_or_none(accuracies.std()),
        headline=attempt(lambda: _t_test(accuracies)),
        paper=attempt(lambda: _pooled(int(counts["correct"].sum()), int(counts["total"].sum()))),
        alternative=attempt(lambda: _mixed(counts)),
    )


def validation_accuracy(choices: pd.DataFrame) -> Accuracy:
    """As `against_chance`, but headed by the mixed model, whose interval respects the ceiling.

    The t test stays the headline when the model cannot be fitted, or is rough at the ceiling.
    """
    accuracy = against_chance(choices)
    mixed = accuracy.alternative
    rough = isinstance(mixed, NotEstimable) or NEAR_THE_ENDS in mixed.notes
    if rough and isinstance(accuracy.headline, Finding):
        return accuracy
    return replace(accuracy, headline=accuracy.alternative, alternative=accuracy.headline)


def prospective_table(answers: pd.DataFrame) -> ProspectiveTable:
    """Columns participant, correct, and top_four: at least one of the pair is in the top four."""
    answers = tidy(answers, ["participant"], ["correct", "top_four"])
    require_binary(answers["top_four"])
    if answers["top_four"].isna().any():
        raise DataError("Column 'top_four' has an empty cell.")
    top = answers[answers["top_four"] == 1]
    return ProspectiveTable(against_chance(answers), against_chance(top))


def mean_against_chance(participants: pd.DataFrame) -> Result:
    """Columns participant, accuracy. For repeated cross-validation, which has no counts to pool."""
    accuracies = _one_row_each(participants)["accuracy"]
    return attempt(lambda: _t_test(accuracies))


def accuracy_against(participants: pd.DataFrame, covariate: str) -> Association | NotEstimable:
    """Columns participant, accuracy and the covariate, such as compliance or snr."""
    table = _one_row_each(participants, covariate)
    return attempt(lambda: _regression(table[covariate], table["accuracy"]))


def _one_row_each(participants: pd.DataFrame, *covariates: str) -> pd.DataFrame:
    table = tidy(participants, ["participant"], ["accuracy", *covariates])
    require_one_row_each(table, ["participant"])
    require_proportions(table["accuracy"])
    return table.dropna()


def _t_test(accuracies: pd.Series) -> Finding:
    finding = mean_finding(PARTICIPANT_T, accuracies, CHANCE)
    return replace(finding, lower=max(finding.lower, 0.0), upper=min(finding.upper, 1.0))


def _pooled(correct: int, total: int) -> Finding:
    if not total:
        raise EstimationError("There are no answers yet.")
    p = stats.binomtest(correct, total, CHANCE, alternative="greater").pvalue
    lower, upper = stats.binomtest(correct, total).proportion_ci()
    return Finding(POOLED, total, correct / total, float(lower), float(upper), float(p))


def _mixed(counts: pd.DataFrame) -> Finding:
    require_participants(len(counts))
    formula = "cbind(correct, total - correct) ~ 1 + (1|participant)"
    fit = fit_mixed(formula, counts, "binomial", method="quadrature")
    logit = coefficient_finding(MIXED, fit, "(Intercept)")
    estimate, lower, upper = expit([logit.estimate, logit.lower, logit.upper]).tolist()
    return replace(logit, estimate=estimate, lower=lower, upper=upper)


def _regression(covariate: pd.Series, accuracies: pd.Series) -> Association:
    require_participants(n := len(accuracies))
    for values in (covariate, accuracies):
        if not varies(values):
            raise EstimationError(f"Every participant has the same {values.name}.")
    line = stats.linregress(covariate, accuracies)
    if 1 - line.rvalue**2 < 1e-12:
        raise EstimationError("The points lie exactly on a line, so the slope has no test.")
    slope = t_finding(REGRESSION, n, line.slope, line.stderr, n - 2)
    return Association(slope, float(line.intercept), float(line.rvalue))
