"""Mixed models, and the analyses that the reports print. DataFrames in, plain results out."""

from pathlib import Path

from reports.stats.accuracy import (
    accuracy_against,
    against_chance,
    mean_against_chance,
    prospective_table,
    validation_accuracy,
)
from reports.stats.calibration import check_calibration
from reports.stats.diagnostics import simulate_residuals
from reports.stats.errors import DataError, EstimationError, FormulaError
from reports.stats.findings import Finding, Method, NotEstimable, Result
from reports.stats.fit import MixedFit
from reports.stats.mixed import fit_mixed
from reports.stats.tasks import task_score
from reports.stats.trends import quality_of_life_trends, trial_effects
from reports.stats.wearers import accuracy_by_rmse, experienced_against_naive, parameter_spread

R_SCRIPT = Path(__file__).with_name("refit.R")

__all__ = [
    "R_SCRIPT",
    "DataError",
    "EstimationError",
    "Finding",
    "FormulaError",
    "Method",
    "MixedFit",
    "NotEstimable",
    "Result",
    "accuracy_against",
    "accuracy_by_rmse",
    "against_chance",
    "check_calibration",
    "experienced_against_naive",
    "fit_mixed",
    "mean_against_chance",
    "parameter_spread",
    "prospective_table",
    "quality_of_life_trends",
    "simulate_residuals",
    "task_score",
    "trial_effects",
    "validation_accuracy",
]
