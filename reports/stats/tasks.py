"""The movement task's score against preference score and month, on a log link."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from reports.stats.diagnostics import Diagnostics, simulate_residuals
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
from reports.stats.generalised import fit_log_curve
from reports.stats.mixed import fit_mixed
from reports.stats.tables import require_proportions, tidy

PREDICTORS = ("month", "preference")
EFFECTS = ("preference slope", "preference curvature", "month slope", "month curvature")
GRID_POINTS = 41
MAX_LOG_ERROR = 10

TWO_STAGE = Method("t test of participants' own log-link fits", "participant")
WALD = Method("Log-link mixed model with a random intercept only, Wald's z", "task")

CAVEATS = (
    "Preference score and month are confounded, so these models show association only.",
    "AIC and the bands assume that participants share one curve. The headline tests do not.",
    "The mixed models agree with R's glmmTMB. R's glmer gives other likelihoods for this link.",
)


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    formula: str
    fit: MixedFit | NotEstimable


@dataclass(frozen=True, eq=False)
class OwnFit:
    """One participant's log-link fit. Each curve holds the other predictor at its mid-range."""

    n: int
    effects: dict[str, float]  # those of EFFECTS that this participant's data determine
    margins: dict[str, float]  # half their 95% intervals, taking the tasks as independent
    preference_curve: pd.DataFrame  # preference, mean, lower, upper
    month_curve: pd.DataFrame  # month, mean, lower, upper


@dataclass(frozen=True, eq=False)
class ChosenModel:
    name: str
    fit: MixedFit
    paper: dict[str, Finding]  # by coefficient
    surface: pd.DataFrame  # month, preference, mean, lower, upper
    diagnostics: Diagnostics


@dataclass(frozen=True, eq=False)
class TaskScore:
    headline: dict[str, Result]  # by EFFECTS, on the log scale, with p_holm across them
    candidates: tuple[Candidate, ...]
    chosen: ChosenModel | NotEstimable  # the candidate with the lowest AIC
    preference_curve: pd.DataFrame | NotEstimable  # from the model with preference alone
    month_curve: pd.DataFrame | NotEstimable  # from the model with month alone
    participants: dict[str, OwnFit | NotEstimable]
    notes: tuple[str, ...] = CAVEATS


def task_score(tasks: pd.DataFrame, seed: int = 0) -> TaskScore:
    """Columns participant, month, preference (0–1 within each participant) and score."""
    table = tidy(tasks, ["participant"], [*PREDICTORS, "score"]).dropna()
    require_proportions(table["preference"])
    candidates = _candidates(table)
    own_fits = _own_fits(table)
    return TaskScore(
        headline=_headline(own_fits),
        candidates=tuple(candidates.values()),
        chosen=attempt(lambda: _choose(list(candidates.values()), table, seed)),
        preference_curve=_curve(candidates["preference"], table),
        month_curve=_curve(candidates["month"], table),
        participants=own_fits,
    )


def _degree(values: pd.Series) -> int:
    """A curve needs three distinct values, and a line two."""
    return min(values.nunique() - 1, 2)


def _candidates(table: pd.DataFrame) -> dict[str, Candidate]:
    def candidate(name: str, predictors: tuple[str, ...], *extra: str) -> Candidate:
        squares = [f"I({x}^2)" for x in predictors if _degree(table[x]) == 2]
        terms = " + ".join([*predictors, *squares, *extra]) or "1"
        formula = f"score ~ {terms} + (1|participant)"
        return Candidate(name, formula, attempt(lambda: fit(formula)))

    def fit(formula: str) -> MixedFit:
        require_participants(table["participant"].nunique())
        return fit_mixed(formula, table, link="log").require_estimates()

    models = (
        candidate("neither", ()),
        candidate("preference", ("preference",)),
        candidate("month", ("month",)),
        candidate("both", PREDICTORS),
        candidate("interaction", PREDICTORS, "month:preference"),
    )
    return {model.name: model for model in models}


def _choose(candidates: list[Candidate], table: pd.DataFrame, seed: int) -> ChosenModel:
    fits = {model.name: model.fit for model in candidates if isinstance(model.fit, MixedFit)}
    if not fits:
        raise EstimationError(
            next(model.fit.reason for model in candidates if isinstance(model.fit, NotEstimable))
        )
    name, fit = min(fits.items(), key=lambda item: item[1].aic)
    grid = pd.DataFrame(product(*(_grid(table[x]) for x in PREDICTORS)), columns=PREDICTORS)
    return ChosenModel(
        name=name,
        fit=fit,
        paper={term: coefficient_finding(WALD, fit, term, df=np.inf) for term in fit.params.index},
        surface=grid.join(fit.predict(grid)),
        diagnostics=simulate_residuals(fit, seed),
    )


def _grid(values: pd.Series) -> np.ndarray:
    return np.unique(np.linspace(values.min(), values.max(), GRID_POINTS))


def _curve(model: Candidate, table: pd.DataFrame) -> pd.DataFrame | NotEstimable:
    if isinstance(model.fit, NotEstimable):
        return model.fit
    grid = pd.DataFrame({model.name: _grid(table[model.name])})
    return grid.join(model.fit.predict(grid))


def _own_fits(table: pd.DataFrame) -> dict[str, OwnFit | NotEstimable]:
    participants = table.groupby("participant", sort=False)
    return {str(name): attempt(partial(_own_fit, rows)) for name, rows in participants}


def _own_fit(rows: pd.DataFrame) -> OwnFit:
    # About its mid-range, a quadratic's slope is also its average slope over the range.
    middle = {x: (rows[x].min() + rows[x].max()) / 2 for x in PREDICTORS}
    terms = [(x, power) for x in PREDICTORS for power in range(1, _degree(rows[x]) + 1)]

    def model_rows(at: pd.DataFrame) -> np.ndarray:
        columns = [(at[x] - middle[x]) ** power for x, power in terms]
        return np.column_stack([np.ones(len(at)), *columns])

    x = model_rows(rows)
    if (df := len(x) - x.shape[1]) < x.shape[1]:
        raise EstimationError("Too few tasks: a fit needs at least two for each coefficient.")
    if np.linalg.matrix_rank(x) < x.shape[1]:
        raise EstimationError("Month and preference move together, and cannot be told apart.")
    beta, noise = fit_log_curve(x, rows["score"].to_numpy())
    root = noise * np.sqrt(len(x) / df) * np.linalg.pinv(np.exp(x @ beta)[:, None] * x, rcond=0)
    # A mean that is sliding towards zero shows as a huge error on the log scale.
    if not np.sqrt((x @ (root @ root.T) * x).sum(axis=1).max()) < MAX_LOG_ERROR:
        raise EstimationError("The scores are too near zero for a fit on the log scale.")

    def curve(predictor: str) -> pd.DataFrame:
        grid = pd.DataFrame(middle | {predictor: _grid(rows[predictor])})
        eta = model_rows(grid) @ beta
        margin = stats.t.ppf(0.975, df) * np.linalg.norm(model_rows(grid) @ root, axis=1)
        mean, lower, upper = np.exp([eta, eta - margin, eta + margin])
        return grid[[predictor]].assign(mean=mean, lower=lower, upper=upper)

    names = [f"{x} {'slope' if power == 1 else 'curvature'}" for x, power in terms]
    effects = dict(zip(names, beta[1:].tolist(), strict=True))
    halves = stats.t.ppf(0.975, df) * np.linalg.norm(root[1:], axis=1)
    margins = dict(zip(names, halves.tolist(), strict=True))
    return OwnFit(len(rows), effects, margins, curve("preference"), curve("month"))


def _headline(own_fits: dict[str, OwnFit | NotEstimable]) -> dict[str, Result]:
    """These tests are fixed in advance, so the choice by AIC cannot bias them."""

    def test(effect: str) -> Finding:
        fits = [fit for fit in own_fits.values() if isinstance(fit, OwnFit)]
        values = pd.Series([fit.effects[effect] for fit in fits if effect in fit.effects])
        left_out = len(own_fits) - len(values)
        note = f"Participants left out because their data do not determine this: {left_out}."
        return replace(mean_finding(TWO_STAGE, values), notes=(note,) if left_out else ())

    results = with_holm([attempt(partial(test, effect)) for effect in EFFECTS])
    return dict(zip(EFFECTS, results, strict=True))
