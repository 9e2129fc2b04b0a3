"""Fit a mixed model with one grouping factor."""

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from reports.stats.design import Design
from reports.stats.errors import DataError, EstimationError, FormulaError
from reports.stats.fit import MixedFit
from reports.stats.formula import read_formula
from reports.stats.generalised import fit_generalised
from reports.stats.linear import fit_linear
from reports.stats.problem import Problem, Solution

# The first of each is the default.
LINKS = {"gaussian": ("identity", "log"), "binomial": ("logit",)}
METHODS = {
    "identity": ("reml", "ml", "quadrature"),  # the integral is exact, so quadrature equals ml
    "log": ("ml", "quadrature"),
    "logit": ("ml", "quadrature"),
}
FEW_GROUPS = 5
# SDs between groups on the logit scale, at which many groups and nearly all are at 0% or 100%.
WIDE_LOGIT_SD = 3
MAX_LOGIT_SD = 10

NEAR_THE_ENDS = "Many participants are near 0% or 100%, so intervals and p values are rough."
_SEPARATED_GROUPS = (
    "Separation: each participant's answers can be predicted perfectly, or nearly so, and the "
    "spread between participants has no finite estimate."
)


def fit_mixed(
    formula: str,
    data: pd.DataFrame,
    family: str = "gaussian",
    link: str | None = None,
    method: str | None = None,
) -> MixedFit:
    """Fit an lme4-style formula, such as ``score ~ month + (month|participant)``.

    `family` is gaussian (identity or log link) or binomial. `method` is reml, ml (Laplace) or
    quadrature; the default is reml for a linear model and ml otherwise.

    Bad input raises FormulaError or DataError. When the data cannot support the model, the
    result has `converged` false, NaN for every estimate, and the reason first in `notes`.
    """
    family = _choose("family", family, tuple(LINKS))
    link = _choose(f"link of a {family} model", link, LINKS[family])
    method = _choose(f"method for the {link} link", method, METHODS[link])
    design = Design.build(read_formula(formula), data)
    _check_response(design, family)
    if method == "quadrature" and link != "identity" and len(design.random_names) > 1:
        raise FormulaError("Quadrature takes a single random effect. Use ml for random slopes.")

    try:
        with np.errstate(all="ignore"):  # trial steps may overflow; the optimum is checked
            solution = _solve(design, link, method)
        notes = _cautions(design, link, solution)
    except EstimationError as error:
        solution, notes = _no_solution(design), [str(error)]
    if missing := len(data) - len(design.data):
        notes.append(f"Rows left out because a value is missing: {missing} of {len(data)}.")
    return MixedFit(formula, family, link, method, tuple(notes), design, solution)


def _choose(what: str, given: str | None, allowed: tuple[str, ...]) -> str:
    choice = allowed[0] if given is None else str(given).lower()
    if choice not in allowed:
        raise FormulaError(f"The {what} must be {' or '.join(allowed)}, not {given!r}.")
    return choice


def _check_response(design: Design, family: str) -> None:
    if family == "gaussian":
        if len(design.formula.response) == 2:
            raise FormulaError("cbind(successes, failures) needs the binomial family.")
        return
    counts = np.array([design.response, design.trials - design.response])
    if (counts < 0).any() or (counts % 1 != 0).any():
        raise DataError(
            "A binomial response is 0 or 1, or cbind(successes, failures) with whole numbers "
            "that are not negative."
        )


def _solve(design: Design, link: str, method: str) -> Solution:
    groups = len(np.unique(design.group[design.trials > 0]))
    if groups < 2:
        raise EstimationError("Too few participants: a mixed model needs at least two.")
    if design.trials.sum() <= max(groups * len(design.random_names), design.fixed.shape[1]):
        raise EstimationError(
            "Too few observations per participant to tell differences between participants "
            "from noise."
        )
    problem = Problem(design)
    if design.between_within_df.min() < 1:
        raise EstimationError("Too few participants for the terms that compare participants.")
    if link == "identity":
        return fit_linear(problem, reml=method == "reml")
    if link == "logit":
        _refuse_separation(problem)
    solution = fit_generalised(problem, link == "logit", quadrature=method == "quadrature")
    if link == "logit" and _spread(design, solution) > MAX_LOGIT_SD:
        raise EstimationError(_SEPARATED_GROUPS)
    return solution


def _spread(design: Design, solution: Solution) -> float:
    """The SD that all the random effects together add to the linear predictor."""
    z = design.random_matrix
    return float(np.sqrt(np.mean((z @ solution.random_covariance * z).sum(axis=1))))


def _refuse_separation(problem: Problem) -> None:
    """Look for coefficients that misplace no answer, by linear programming (Konis 2007)."""
    successes, failures = problem.y > 0, problem.y < problem.trials
    signed = np.unique(np.vstack([problem.x[successes], -problem.x[failures]]), axis=0)
    result = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
    if result.success and -result.fun > 1e-5:
        raise EstimationError(
            "Separation: the answers are all alike, overall or on one side of a predictor, so "
            "the odds have no finite estimate."
        )
    if not (problem.by_group(successes * 1) * problem.by_group(failures * 1)).any():
        raise EstimationError(_SEPARATED_GROUPS)


def _cautions(design: Design, link: str, solution: Solution) -> list[str]:
    notes = []
    if solution.singular and not solution.random_covariance.any():
        notes.append(
            "Singular fit: participants differ no more than noise would explain, so the spread "
            "between them is estimated as zero. That does not show that they are alike."
        )
    elif solution.singular:
        notes.append(
            "Singular fit: the data are too few to separate all the ways in which participants "
            "differ, so a spread is estimated as zero or a correlation as perfect."
        )
    if link == "logit" and _spread(design, solution) > WIDE_LOGIT_SD:
        notes.append(NEAR_THE_ENDS)
    if (groups := len(design.group_names)) < FEW_GROUPS:
        notes.append(f"With only {groups} participants, the spread between them is poorly known.")
    return notes


def _no_solution(design: Design) -> Solution:
    p, q = design.fixed.shape[1], len(design.random_names)
    return Solution(
        beta=np.full(p, np.nan),
        covariance=np.full((p, p), np.nan),
        random_covariance=np.full((q, q), np.nan),
        modes=np.full((len(design.group_names), q), np.nan),
        sigma=np.nan,
        llf=np.nan,
        singular=False,
    )
