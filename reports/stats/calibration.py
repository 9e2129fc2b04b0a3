"""Do predictions made with 80% confidence come true 80% of the time?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from reports.stats.findings import (
    Finding,
    Method,
    NotEstimable,
    Result,
    attempt,
    coefficient_finding,
    require_participants,
)
from reports.stats.mixed import fit_mixed
from reports.stats.tables import require_binary, require_proportions, tidy

BIN_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
MAX_CONFIDENCE = 1 - 1e-6  # keeps the log odds of a "certain" prediction finite

SLOPE = Method("Calibration slope against 1, binomial mixed model", "participant")


@dataclass(frozen=True)
class CalibrationBin:
    lower: float
    upper: float
    n: int
    predicted: float  # mean confidence
    observed: float  # share that came true


@dataclass(frozen=True)
class Calibration:
    n: int
    ties: int
    bins: tuple[CalibrationBin, ...]  # those that hold a prediction
    brier: float  # 0.25 for a coin
    log_loss: float  # in nats; 0.693 for a coin
    slope: Result  # below 1: overconfident; above 1: too cautious


def check_calibration(predictions: pd.DataFrame) -> Calibration | NotEstimable:
    """Columns participant, probability (that A wins) and outcome (1 if it did; missing if tied)."""
    table = tidy(predictions, ["participant"], ["probability", "outcome"])
    require_proportions(table["probability"])
    require_binary(table["outcome"])
    ties, table = int(table["outcome"].isna().sum()), table.dropna()
    if table.empty:
        return NotEstimable("There are no answered predictions yet.")
    # Which setting is called A is arbitrary, so speak of the one that the model favoured.
    favours_a = table["probability"] >= 0.5
    confidence = table["probability"].where(favours_a, 1 - table["probability"])
    came_true = table["outcome"].where(favours_a, 1 - table["outcome"])
    bounded = confidence.clip(upper=MAX_CONFIDENCE)
    table = table.assign(confidence=confidence, came_true=came_true, log_odds=logit(bounded))
    return Calibration(
        n=len(table),
        ties=ties,
        bins=tuple(
            CalibrationBin(
                lower=BIN_EDGES[i],
                upper=BIN_EDGES[i + 1],
                n=len(rows),
                predicted=float(rows["confidence"].mean()),
                observed=float(rows["came_true"].mean()),
            )
            for i, rows in table.groupby(np.digitize(confidence, BIN_EDGES[1:-1]))
        ),
        brier=float(np.mean((confidence - came_true) ** 2)),
        log_loss=float(-np.log(bounded.where(came_true == 1, 1 - bounded)).mean()),
        slope=attempt(lambda: _slope(table[table["log_odds"] > 0])),
    )


def _slope(table: pd.DataFrame) -> Finding:
    require_participants(table["participant"].nunique())
    formula = "came_true ~ 0 + log_odds + (0 + log_odds|participant)"
    fit = fit_mixed(formula, table, "binomial", method="quadrature")
    return coefficient_finding(SLOPE, fit, "log_odds", null=1)
