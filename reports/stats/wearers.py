"""The live study: what explains validation accuracy, and how far optima differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from reports.stats.errors import DataError, EstimationError
from reports.stats.factor_tests import FTest, PairContrast
from reports.stats.findings import (
    Finding,
    Method,
    NotEstimable,
    Result,
    attempt,
    coefficient_finding,
    require_participants,
    t_finding,
    varies,
)
from reports.stats.fit import MixedFit
from reports.stats.mixed import fit_mixed
from reports.stats.tables import number_or_none, require_binary, require_one_row_each, tidy

RMSE_CUTS = (3.0, 6.0)  # N·m, as in Lee et al.; the last group has no upper end

WELCH = Method("Welch's t test of participants' accuracies", "participant")
STUDENT = Method("Student's t test of trials' accuracies", "trial")
RMSE_SLOPE = Method("Binomial mixed model on RMSE, with random slopes", "participant")
ANOVA = Method("ANOVA of accuracies, with Tukey's contrasts", "participant's RMSE group")


@dataclass(frozen=True)
class Group:
    name: str
    participants: int
    choices: int
    mean: float | None  # of the participants' accuracies
    sd: float | None


@dataclass(frozen=True)
class Experience:
    """The estimates are differences in accuracy, experienced minus naive."""

    experienced: Group
    naive: Group
    headline: Result
    paper: Result


@dataclass(frozen=True)
class Anova:
    method: Method
    test: FTest
    contrasts: tuple[PairContrast, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class RmseEffect:
    groups: tuple[Group, ...]
    headline: Result  # log odds of choosing the optimised profile, per N·m
    curve: pd.DataFrame | NotEstimable  # rmse, mean, lower, upper
    paper: Anova | NotEstimable


@dataclass(frozen=True)
class VarianceComponents:
    within_sd: float
    between_sd: float  # without the share of the means' spread that is only noise
    icc: float  # the share of the variance that lies between wearers
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Spread:
    """In the parameter's own unit. The SDs and the range are the paper's description."""

    parameter: str
    participants: int
    mean: float
    lowest: float  # of the wearers' means
    highest: float
    mean_within_sd: float | None
    sd_of_means: float | None
    headline: VarianceComponents | NotEstimable


def experienced_against_naive(choices: pd.DataFrame) -> Experience:
    """Columns participant, trial, experienced (true or false) and correct."""
    table = tidy(choices, ["participant", "trial"], ["experienced", "correct"]).dropna()
    require_binary(table["experienced"])
    require_binary(table["correct"])
    if (table.groupby("participant", sort=False)["experienced"].nunique() > 1).any():
        raise DataError("A participant is marked both experienced and naive.")
    sides = [table[table["experienced"] == flag] for flag in (1, 0)]

    def compare(method: Method, keys: list[str]) -> Finding:
        if min(side["participant"].nunique() for side in sides) < 2:
            raise EstimationError("Too few participants: each group needs at least two.")
        first, second = (side.groupby(keys, sort=False)["correct"].mean() for side in sides)
        return _difference(method, first, second)

    return Experience(
        experienced=_group("experienced", sides[0]),
        naive=_group("naive", sides[1]),
        headline=attempt(lambda: compare(WELCH, ["participant"])),
        paper=attempt(lambda: compare(STUDENT, ["participant", "trial"])),
    )


def rmse_groups(rmse: pd.Series, cuts: Sequence[float]) -> pd.Series:
    edges = [0.0, *cuts]
    if (rmse < 0).any() or not all(low < high for low, high in pairwise(edges)):
        raise DataError("RMSE cannot be negative, and its cuts must be positive and rising.")
    names = [f"{low:g} to {high:g}" for low, high in pairwise(edges)] + [f"{edges[-1]:g} or more"]
    return pd.cut(rmse, [*edges, np.inf], right=False, labels=names)


def accuracy_by_rmse(choices: pd.DataFrame, cuts: Sequence[float] = RMSE_CUTS) -> RmseEffect:
    """Columns participant, rmse (between the optimised and the random profile) and correct."""
    table = tidy(choices, ["participant"], ["rmse", "correct"]).dropna()
    require_binary(table["correct"])
    table["group"] = rmse_groups(table["rmse"], cuts)
    names = table["group"].cat.categories
    groups = tuple(_group(name, table[table["group"] == name]) for name in names)
    paper = attempt(lambda: _anova(table))
    fit = attempt(lambda: _fit("correct ~ rmse + (rmse|participant)", table, "binomial"))
    if isinstance(fit, NotEstimable):
        return RmseEffect(groups, fit, fit, paper)
    grid = pd.DataFrame({"rmse": np.linspace(table["rmse"].min(), table["rmse"].max(), 41)})
    headline = coefficient_finding(RMSE_SLOPE, fit, "rmse")
    return RmseEffect(groups, headline, grid.join(fit.predict(grid)), paper)


def parameter_spread(optima: pd.DataFrame) -> tuple[Spread, ...]:
    """Columns participant, trial, parameter and value: each trial's optimised setting."""
    table = tidy(optima, ["participant", "trial", "parameter"], ["value"]).dropna()
    require_one_row_each(table, ["participant", "trial", "parameter"])
    spreads = []
    for parameter, rows in table.groupby("parameter", sort=False):
        own = rows.groupby("participant", sort=False)["value"]
        means = own.mean()
        spreads.append(
            Spread(
                parameter=str(parameter),
                participants=len(means),
                mean=float(means.mean()),
                lowest=float(means.min()),
                highest=float(means.max()),
                mean_within_sd=number_or_none(own.std().mean()),
                sd_of_means=number_or_none(means.std()),
                headline=attempt(partial(_variance_components, rows)),
            )
        )
    return tuple(spreads)


def _fit(formula: str, table: pd.DataFrame, family: str = "gaussian") -> MixedFit:
    require_participants(table["participant"].nunique())
    return fit_mixed(formula, table, family).require_estimates()


def _group(name: str, choices: pd.DataFrame) -> Group:
    accuracies = choices.groupby("participant", sort=False)["correct"].mean()
    mean, sd = number_or_none(accuracies.mean()), number_or_none(accuracies.std())
    return Group(name, len(accuracies), len(choices), mean, sd)


def _difference(method: Method, first: pd.Series, second: pd.Series) -> Finding:
    if not (varies(first) or varies(second)):
        raise EstimationError("Accuracy does not vary within the groups, so there is no t test.")
    sizes, variances = np.array([len(first), len(second)]), np.array([first.var(), second.var()])
    if method is WELCH:
        parts = variances / sizes
        variance, df = parts.sum(), parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum()
    else:
        df = sizes.sum() - 2
        variance = (sizes - 1) @ variances / df * (1 / sizes).sum()
    return t_finding(method, int(sizes.sum()), first.mean() - second.mean(), np.sqrt(variance), df)


def _anova(table: pd.DataFrame) -> Anova:
    if table["group"].nunique() < 2:
        raise EstimationError("Fewer than two RMSE groups have any choices.")
    cells = table.groupby(["participant", "group"], observed=True, sort=False)["correct"].mean()
    cells = cells.reset_index()
    cells["group"] = cells["group"].cat.set_categories(table["group"].cat.categories)
    fit = _fit("correct ~ group + (1|participant)", cells)
    return Anova(ANOVA, fit.f_test("group"), fit.tukey("group"), fit.notes)


def _variance_components(rows: pd.DataFrame) -> VarianceComponents:
    fit = _fit("value ~ 1 + (1|participant)", rows)
    within, between = fit.residual_sd, float(fit.random_sd.iloc[0])
    return VarianceComponents(within, between, between**2 / (between**2 + within**2), fit.notes)
