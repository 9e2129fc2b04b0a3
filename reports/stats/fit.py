"""A fitted mixed model: its estimates, their tests, and predictions."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from reports.stats import factor_tests
from reports.stats.design import Design
from reports.stats.errors import EstimationError
from reports.stats.factor_tests import FTest, PairContrast
from reports.stats.inference import contrast_df, t_table
from reports.stats.problem import Solution

_INVERSE_LINKS = {"identity": np.asarray, "log": np.exp, "logit": expit}


@dataclass(frozen=True, eq=False)
class MixedFit:
    """Attributes have statsmodels' names, and coefficients have R's names and order."""

    formula: str
    family: str
    link: str
    method: str
    notes: tuple[str, ...]
    design: Design = field(repr=False)
    solution: Solution = field(repr=False)

    @property
    def converged(self) -> bool:
        return bool(np.isfinite(self.solution.llf))

    @property
    def singular(self) -> bool:
        return self.solution.singular

    @property
    def nobs(self) -> int:
        return len(self.design.data)

    @property
    def n_groups(self) -> int:
        return len(self.design.group_names)

    @property
    def params(self) -> pd.Series:
        return self._by_coefficient(self.solution.beta)

    @property
    def bse(self) -> pd.Series:
        return self._by_coefficient(np.sqrt(np.diag(self.solution.covariance)))

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def df(self) -> pd.Series:
        """Satterthwaite's df in a linear model, and between-within df otherwise."""
        rows = np.eye(len(self.solution.beta))
        return self._by_coefficient(contrast_df(self.design, self.solution, rows))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, as R prints them: Satterthwaite's t in a linear model, else Wald's z.

        z is too liberal with few participants. `coefficients` always uses t.
        """
        df = self.df if self.link == "identity" else np.inf
        return self._by_coefficient(2 * stats.t.sf(self.tvalues.abs(), df))

    @property
    def llf(self) -> float:
        return float(self.solution.llf)

    @property
    def n_params(self) -> int:
        widths = [block.shape[1] for block in self.design.random]
        variances = sum(q * (q + 1) // 2 for q in widths) + (self.family == "gaussian")
        return len(self.solution.beta) + variances

    @property
    def aic(self) -> float:
        """Under REML it cannot compare models whose fixed effects differ."""
        return 2 * self.n_params - 2 * self.llf

    @property
    def residual_sd(self) -> float:
        """NaN for the binomial family."""
        return float(self.solution.sigma)

    @property
    def random_sd(self) -> pd.Series:
        variances = np.diag(self.solution.random_covariance)
        return pd.Series(np.sqrt(variances), self.design.random_names)

    @property
    def random_corr(self) -> pd.DataFrame:
        """NaN beside an SD of zero."""
        sd = self.random_sd.replace(0, np.nan)
        return pd.DataFrame(self.solution.random_covariance / np.outer(sd, sd), sd.index, sd.index)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's most likely departure from the fixed effects."""
        return pd.DataFrame(self.solution.modes, self.design.group_names, self.design.random_names)

    @property
    def fittedvalues(self) -> pd.Series:
        """The mean of each row, or its probability, given its group's random effects."""
        design, solution = self.design, self.solution
        own = (design.random_matrix * solution.modes[design.group]).sum(axis=1)
        eta = design.fixed.to_numpy() @ solution.beta + own
        return pd.Series(_INVERSE_LINKS[self.link](eta), design.data.index)

    def cov_params(self) -> pd.DataFrame:
        names = self.design.fixed.columns
        return pd.DataFrame(self.solution.covariance, names, names)

    def require_estimates(self) -> "MixedFit":
        """This fit, or EstimationError with the reason why it has no estimates."""
        if not self.converged:
            raise EstimationError(self.notes[0])
        return self

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Columns estimate, se, df, t, p (two-sided), lower and upper, on the link scale."""
        return t_table(self.params, self.bse, self.df, level)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        return self.coefficients(1 - alpha)[["lower", "upper"]]

    def predict(self, data: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """The mean for a typical participant (random effects zero), with a pointwise band.

        Columns mean, lower and upper, on the scale of the response.
        """
        rows = self.require_estimates().design.coding.matrix(data).to_numpy()
        se = np.sqrt((rows @ self.solution.covariance * rows).sum(axis=1))
        df = contrast_df(self.design, self.solution, rows)
        table = t_table(pd.Series(rows @ self.solution.beta, data.index), se, df, level)
        band = _INVERSE_LINKS[self.link](table[["estimate", "lower", "upper"]].to_numpy())
        return pd.DataFrame(band, data.index, ["mean", "lower", "upper"])

    def f_test(self, term: str) -> FTest:
        """Test that all the coefficients of a term are zero."""
        return factor_tests.f_test(self.require_estimates().design, self.solution, term)

    def tukey(self, factor: str, level: float = 0.95) -> tuple[PairContrast, ...]:
        """Compare each pair of a factor's levels, on the link scale."""
        return factor_tests.tukey(self.require_estimates().design, self.solution, factor, level)

    def _by_coefficient(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, self.design.fixed.columns, copy=True)
