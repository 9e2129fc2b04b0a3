"""Degrees of freedom, t tests and intervals for linear combinations of coefficients."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from reports.stats.design import Design
from reports.stats.problem import Solution


def contrast_df(design: Design, solution: Solution, rows: np.ndarray) -> np.ndarray:
    """The df of each row's combination of the coefficients."""
    if np.isnan(solution.llf):
        return np.full(len(rows), np.nan)
    if solution.covariance_shifts is None:
        return np.where(np.abs(rows) > 1e-12, design.between_within_df, np.inf).min(axis=1)
    # Satterthwaite: df = 2 v² / Var(v), where v is the estimated variance of the combination.
    variance = (rows @ solution.covariance * rows).sum(axis=1)
    shifts = (rows @ solution.covariance_shifts * rows).sum(axis=2)
    unlimited = np.full(len(rows), np.inf)  # a row of zeros is known exactly
    return np.divide(2 * variance**2, (shifts**2).sum(axis=0), out=unlimited, where=variance > 0)


def t_table(estimate: pd.Series, se: ArrayLike, df: ArrayLike, level: float) -> pd.DataFrame:
    check_level(level)
    table = estimate.to_frame("estimate").assign(se=np.asarray(se), df=np.asarray(df))
    margin = stats.t.ppf((1 + level) / 2, table["df"]) * table["se"]
    t = table["estimate"] / table["se"]
    p = 2 * stats.t.sf(t.abs(), table["df"])
    return table.assign(
        t=t, p=p, lower=table["estimate"] - margin, upper=table["estimate"] + margin
    )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError("A confidence level lies between 0 and 1, such as 0.95.")
