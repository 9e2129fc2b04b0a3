"""Simulated residuals, after DHARMa: uniform on 0–1 when the model is right."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from reports.stats.fit import MixedFit

SIMULATIONS = 250


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The p values are two-sided and approximate; they guide a look at the plots."""

    residuals: np.ndarray  # where each observation falls among its simulations, 0–1
    fitted: np.ndarray
    uniformity_p: float  # Kolmogorov–Smirnov
    spread_p: float | None  # does the residuals' spread change with the fitted value?
    dispersion: float  # observed over simulated variance about the fit
    outliers: int  # observations beyond all their simulations
    expected_outliers: float  # an upper limit for counts, which can tie


def simulate_residuals(fit: MixedFit, seed: int = 0) -> Diagnostics:
    """Simulate with each participant's effects held at their estimates.

    Drawing new participants would leave each one's residuals correlated, and the test of
    uniformity would then reject correct models of small studies.
    """
    fitted = fit.require_estimates().fittedvalues.to_numpy()
    observed, trials = fit.design.response, fit.design.trials
    rng, shape = np.random.default_rng(seed), (SIMULATIONS, len(fitted))
    if fit.family == "binomial":
        simulated = rng.binomial(trials.astype(int), fitted, shape).astype(float)
    else:
        simulated = rng.normal(fitted, fit.residual_sd, shape)
    below, tied = (simulated < observed).sum(axis=0), (simulated == observed).sum(axis=0)
    # A random rank among ties makes the residuals of counts uniform too.
    residuals = (below + rng.random(len(fitted)) * (tied + 1)) / (SIMULATIONS + 1)
    varies = np.ptp(fitted) > 1e-6 * np.abs(fitted).max()
    mean = fitted * trials
    return Diagnostics(
        residuals=residuals,
        fitted=fitted,
        uniformity_p=float(stats.kstest(residuals, "uniform").pvalue),
        spread_p=float(stats.spearmanr(fitted, abs(residuals - 0.5)).pvalue) if varies else None,
        dispersion=float(np.mean((observed - mean) ** 2) / np.mean((simulated - mean) ** 2)),
        outliers=int(((below == SIMULATIONS) | (below + tied == 0)).sum()),
        expected_outliers=2 * len(fitted) / (SIMULATIONS + 1),
    )
