"""What an analysis hands to a report: a finding with its method, or the reason there is none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from reports.stats.errors import EstimationError
from reports.stats.fit import MixedFit

# Two participants leave one degree of freedom: a test in name only.
MIN_PARTICIPANTS = 3

T = TypeVar("T")


@dataclass(frozen=True)
class Method:
    name: str
    unit: str  # what the test treats as independent
    sidedness: Literal["one-sided", "two-sided"] = "two-sided"  # one-sided: above the null value


@dataclass(frozen=True)
class Finding:
    """An estimate and its test. The interval is always two-sided, at 95%."""

    method: Method
    n: int  # of the method's units
    estimate: float
    lower: float
    upper: float
    p: float
    statistic: float | None = None  # t, or z if there are no df
    df: float | None = None
    p_holm: float | None = None  # set when the test is one of a family
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotEstimable:
    reason: str


Result = Finding | NotEstimable


def attempt(analysis: Callable[[], T]) -> T | NotEstimable:
    """Run one analysis, so that its failure costs no other."""
    try:
        return analysis()
    except EstimationError as error:
        return NotEstimable(str(error))


def require_participants(count: int) -> None:
    if count < MIN_PARTICIPANTS:
        raise EstimationError(
            f"Too few participants: this analysis needs {MIN_PARTICIPANTS} with enough data, "
            f"and has {count}."
        )


def varies(values: ArrayLike) -> bool:
    """Whether the values differ by more than rounding error."""
    array = np.asarray(values, dtype=float)
    return bool(np.ptp(array) > 1e-10 * np.abs(array).max())


def t_finding(
    method: Method, n: int, estimate: float, se: float, df: float, null: float = 0.0
) -> Finding:
    """Infinite df give a z test."""
    t = (estimate - null) / se
    p = stats.t.sf(t, df) if method.sidedness == "one-sided" else 2 * stats.t.sf(abs(t), df)
    margin = stats.t.ppf(0.975, df) * se
    return Finding(
        method,
        n,
        estimate=float(estimate),
        lower=float(estimate - margin),
        upper=float(estimate + margin),
        p=float(p),
        statistic=float(t),
        df=float(df) if np.isfinite(df) else None,
    )


def mean_finding(method: Method, values: pd.Series, null: float = 0.0) -> Finding:
    """A one-sample t test of one value per participant."""
    require_participants(n := len(values))
    if not varies(values):
        raise EstimationError("Every participant has the same result, so there is no t test.")
    return t_finding(method, n, values.mean(), values.sem(), n - 1, null)


def coefficient_finding(
    method: Method, fit: MixedFit, name: str, df: float | None = None, null: float = 0.0
) -> Finding:
    """A test of one coefficient, by default on the model's own df."""
    fit.require_estimates()
    n = fit.n_groups if method.unit == "participant" else fit.nobs
    df = fit.df[name] if df is None else df
    finding = t_finding(method, n, fit.params[name], fit.bse[name], df, null)
    return replace(finding, notes=fit.notes)


def with_holm(results: Sequence[Result]) -> list[Result]:
    """Add Holm's adjusted p values. The family is the tests that could be made."""
    tested = {i: result for i, result in enumerate(results) if isinstance(result, Finding)}
    adjusted, running = list(results), 0.0
    for rank, i in enumerate(sorted(tested, key=lambda i: tested[i].p)):
        running = min(1.0, max(running, (len(tested) - rank) * tested[i].p))
        adjusted[i] = replace(tested[i], p_holm=running)
    return adjusted
