"""Simulated analysis tables with known effects, sized like the two published studies."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit

MONTHLY_PARTICIPANTS = 5
WEARERS = 14
CHOICE_LEVEL = 2.0  # log odds that a typical wearer picks the optimised profile
CHOICE_SD = 0.9


def _layout(people: int, **levels: range) -> tuple[pd.DataFrame, np.ndarray]:
    """Every combination of participant and levels, and each row's participant as a number."""
    names = [f"P{i + 1:02}" for i in range(people)]
    index = pd.MultiIndex.from_product([names, *levels.values()], names=["participant", *levels])
    return index.to_frame(index=False), np.asarray(index.codes[0])


def _coin(rng: Generator, probability: np.ndarray) -> np.ndarray:
    return (rng.random(len(probability)) < probability).astype(int)


def answers(rng: Generator, accuracy: float) -> pd.DataFrame:
    table, who = _layout(MONTHLY_PARTICIPANTS, comparison=range(19))
    own = rng.normal(accuracy, 0.12, MONTHLY_PARTICIPANTS)
    return table.assign(correct=_coin(rng, own[who]), top_four=rng.random(len(who)) < 0.7)


def predictions(rng: Generator, slope: float) -> pd.DataFrame:
    table, who = _layout(MONTHLY_PARTICIPANTS, comparison=range(200))
    probability = expit(rng.normal(0, 1.3, len(who)))
    own = rng.normal(slope, 0.2, MONTHLY_PARTICIPANTS)
    outcome = _coin(rng, expit(own[who] * logit(probability)))
    return table.assign(probability=probability, outcome=outcome)


def participants(rng: Generator, slope: float) -> pd.DataFrame:
    table, who = _layout(MONTHLY_PARTICIPANTS)
    compliance = rng.integers(200, 900, len(who))
    accuracy = rng.normal(0.6 + slope * compliance, 0.03)
    return table.assign(accuracy=accuracy, compliance=compliance, snr=rng.uniform(2, 8, len(who)))


def tasks(
    rng: Generator, slope: float, per_month: int = 25, people: int = MONTHLY_PARTICIPANTS
) -> pd.DataFrame:
    table, who = _layout(people, month=range(1, 13), task=range(per_month))
    preference = rng.random(len(who))
    level, own = rng.normal(-0.3, 0.2, people), rng.normal(slope, 0.15, people)
    eta = level[who] - 0.02 * (table["month"] - 6.5) ** 2 + own[who] * (preference - 0.5)
    return table.assign(preference=preference, score=rng.normal(np.exp(eta), 0.12))


def scores(rng: Generator, slope: float, slope_sd: float, scale: str = "physical") -> pd.DataFrame:
    table, who = _layout(MONTHLY_PARTICIPANTS, visit=range(14))
    level = rng.normal(24, 2, MONTHLY_PARTICIPANTS)
    own = rng.normal(slope, slope_sd, MONTHLY_PARTICIPANTS)
    return table.assign(scale=scale, score=rng.normal(level[who] + own[who] * table["visit"], 1.5))


def choices(
    rng: Generator,
    level: float = CHOICE_LEVEL,
    rmse_slope: float = 0.0,
    rmse_slope_sd: float = 0.0,
    trial_slope_sd: float = 0.0,
) -> pd.DataFrame:
    table, who = _layout(WEARERS, trial=range(1, 4), choice=range(10))
    rmse = rng.uniform(0.5, 8.5, len(who))
    eta = (
        rng.normal(level, CHOICE_SD, WEARERS)[who]
        + rng.normal(rmse_slope, rmse_slope_sd, WEARERS)[who] * (rmse - 4.5)
        + rng.normal(0, trial_slope_sd, WEARERS)[who] * (table["trial"].to_numpy() - 2)
    )
    return table.assign(experienced=who < 8, rmse=rmse, correct=_coin(rng, expit(eta)))


def optima(rng: Generator, slope: float, parameter: str = "peak torque") -> pd.DataFrame:
    table, who = _layout(WEARERS, trial=range(1, 4))
    level, own = rng.normal(16, 2.5, WEARERS), rng.normal(slope, 1.2, WEARERS)
    value = rng.normal(level[who] + own[who] * (table["trial"] - 2), 2)
    return table.assign(parameter=parameter, value=value)
