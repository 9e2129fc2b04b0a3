"""F tests of a term, and Tukey's comparisons of a factor's levels."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import stats

from reports.stats.design import Design, as_numbers, level_name
from reports.stats.errors import FormulaError
from reports.stats.formula import term_name
from reports.stats.inference import check_level, contrast_df
from reports.stats.problem import Solution


@dataclass(frozen=True)
class FTest:
    term: str
    statistic: float
    df_num: int
    df_den: float
    p: float


@dataclass(frozen=True)
class PairContrast:
    """First minus second. The two-sided p and the interval are adjusted for all the pairs."""

    first: str
    second: str
    estimate: float
    se: float
    df: float
    t: float
    p: float
    lower: float
    upper: float


def f_test(design: Design, solution: Solution, name: str) -> FTest:
    terms = {term_name(term): term for term in design.coding.terms}
    if name not in terms:
        raise FormulaError(f"The model has no term {name!r}. It has {', '.join(terms)}.")
    term = terms[name]
    if term and any(set(term) < set(other) for other in terms.values()):
        raise FormulaError(f"{name} is part of an interaction, so it has no single effect to test.")
    chosen = [column for column, _ in design.coding.by_term(design.data)[term]]
    rows = np.eye(len(solution.beta))[design.fixed.columns.get_indexer(chosen)]

    # F is the mean of independent squared t statistics, and its df match their total
    # expectation (Fai and Cornelius 1996), as in lmerTest.
    variances, axes = np.linalg.eigh(rows @ solution.covariance @ rows.T)
    rows = axes.T @ rows
    statistic = float(np.mean((rows @ solution.beta) ** 2 / variances))
    each_df = contrast_df(design, solution, rows)
    if np.ptp(each_df) < 1e-8:
        df = float(each_df.mean())
    elif each_df.min() <= 2:
        df = 2.0
    else:
        expectation = (each_df / (each_df - 2)).sum()
        df = float(2 * expectation / (expectation - len(rows)))
    return FTest(name, statistic, len(rows), df, float(stats.f.sf(statistic, len(rows), df)))


def tukey(design: Design, solution: Solution, name: str, level: float) -> tuple[PairContrast, ...]:
    check_level(level)
    means = _marginal_means(design, name)
    pairs = list(combinations(means, 2))
    contrasts = []
    for first, second in pairs:
        row = means[first] - means[second]
        estimate = float(row @ solution.beta)
        se = float(np.sqrt(row @ solution.covariance @ row))
        df = float(contrast_df(design, solution, row[None])[0])
        t = estimate / se
        # The integral loses its digits in the far tail, where these two bounds still hold.
        unadjusted = 2 * stats.t.sf(abs(t), df)
        p = stats.studentized_range.sf(abs(t) * np.sqrt(2), len(means), df)
        p = float(np.clip(p, unadjusted, unadjusted * len(pairs)))
        margin = se * _critical_t(level, len(means), round(df, 4))
        contrasts.append(
            PairContrast(
                first, second, estimate, se, df, t, p, estimate - margin, estimate + margin
            )
        )
    return tuple(contrasts)


@lru_cache(maxsize=256)
def _critical_t(level: float, means: int, df: float) -> float:
    return float(stats.studentized_range.ppf(level, means, df) / np.sqrt(2))


def _marginal_means(design: Design, name: str) -> dict[str, np.ndarray]:
    """Each level's model row, with other factors weighted equally and numbers at their means."""
    coding = design.coding
    factors = {variable.columns[0]: levels for variable, levels in coding.levels.items()}
    aliases = {str(variable): variable.columns[0] for variable in coding.levels}
    if (column := aliases.get(name, name)) not in factors:
        raise FormulaError(f"{name!r} is not a factor in this model.")
    values = [factors.get(c) or [as_numbers(design.data[c]).mean()] for c in coding.columns]
    grid = pd.DataFrame(product(*values), columns=coding.columns)
    rows = coding.matrix(grid).to_numpy()
    return {
        level_name(level): rows[grid[column] == level].mean(axis=0) for level in factors[column]
    }
