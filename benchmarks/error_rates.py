"""Simulation: how often each test rejects a true null, and whether known effects come back.

    python -m benchmarks.error_rates [--runs 500] [--only WORD]

Every study here is simulated. Participants differ from one another, in level and in slope, which
is what misleads the papers' methods. Exits with 1 if a headline test rejects too often.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import binomtest

from benchmarks import simulated_studies as simulate
from reports import stats

ALPHA = 0.05

Analysis = Callable[[np.random.Generator, float], tuple[Any, Any]]  # headline, paper's


@dataclass(frozen=True)
class Scenario:
    name: str
    analyse: Analysis
    effect: float  # the true value of the estimate when there is an effect
    null: float = 0.0


def chance(rng: np.random.Generator, accuracy: float) -> tuple[Any, Any]:
    result = stats.against_chance(simulate.answers(rng, accuracy))
    return result.headline, result.paper


def chance_by_mixed_model(rng: np.random.Generator, accuracy: float) -> tuple[Any, Any]:
    return stats.against_chance(simulate.answers(rng, accuracy)).alternative, None


def validation(rng: np.random.Generator, accuracy: float) -> tuple[Any, Any]:
    result = stats.validation_accuracy(simulate.choices(rng, level=logit(accuracy)))
    return result.headline, result.paper


def calibration(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
    result = stats.check_calibration(simulate.predictions(rng, slope))
    return getattr(result, "slope", result), None


def compliance(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
    result = stats.accuracy_against(simulate.participants(rng, slope), "compliance")
    return getattr(result, "slope", result), None


def task(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
    tasks = simulate.tasks(rng, slope, per_month=8)
    result = stats.task_score(tasks)
    # The paper's test of the same null: the linear term, about the middle of the range.
    formula = "score ~ month + I(month^2) + I(preference - 0.5) + I((preference - 0.5)^2)"
    fit = stats.fit_mixed(f"{formula} + (1|participant)", tasks, link="log")
    return result.headline["preference slope"], fit.pvalues["I(preference - 0.5)"]


def quality_of_life(slope_sd: float) -> Analysis:
    def analyse(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
        (trend,) = stats.quality_of_life_trends(simulate.scores(rng, slope, slope_sd))
        return trend.headline, trend.paper

    return analyse


def experience(rng: np.random.Generator, difference: float) -> tuple[Any, Any]:
    choices = simulate.choices(rng)
    # Naive wearers guess some of the time, which lowers their accuracy by a known amount.
    normal = np.random.default_rng(0).normal(size=100_000)
    usual = expit(simulate.CHOICE_LEVEL + simulate.CHOICE_SD * normal).mean()
    guessed = ~choices["experienced"] & (rng.random(len(choices)) < difference / (usual - 0.5))
    choices.loc[guessed, "correct"] = rng.integers(2, size=guessed.sum())
    result = stats.experienced_against_naive(choices)
    return result.headline, result.paper


def rmse(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
    result = stats.accuracy_by_rmse(simulate.choices(rng, rmse_slope=slope, rmse_slope_sd=0.2))
    return result.headline, getattr(result.paper, "test", None)


def trial_on_accuracy(rng: np.random.Generator, _: float) -> tuple[Any, Any]:
    (trend,) = stats.trial_effects(simulate.choices(rng, trial_slope_sd=0.5), pd.DataFrame())
    return trend.headline, trend.paper


def trial_on_parameter(rng: np.random.Generator, slope: float) -> tuple[Any, Any]:
    (trend,) = stats.trial_effects(pd.DataFrame(), simulate.optima(rng, slope))
    return trend.headline, trend.paper


SCENARIOS = (
    Scenario("Accuracy against chance", chance, 0.7, null=0.5),
    Scenario("The same, by mixed model", chance_by_mixed_model, 0.7, null=0.5),
    Scenario("Calibration slope", calibration, 0.6, null=1.0),
    Scenario("Accuracy against compliance", compliance, 0.00025),
    Scenario("Task score against preference", task, 0.3),
    Scenario("Quality of life, slopes alike", quality_of_life(0.0), 0.35),
    Scenario("Quality of life, slopes vary", quality_of_life(0.2), 0.35),
    Scenario("Validation accuracy", validation, 0.88, null=0.5),
    Scenario("Experienced against naive", experience, 0.15),
    Scenario("Accuracy against RMSE", rmse, 0.3),
    Scenario("Trial effect on accuracy", trial_on_accuracy, 0.0),
    Scenario("Trial effect on a parameter", trial_on_parameter, 1.5),
)


def run(scenario: Scenario, truth: float, runs: int) -> tuple[list[stats.Finding], list[float]]:
    """The headline findings that could be estimated, and the paper's p values."""
    seeds = [(SCENARIOS.index(scenario), truth == scenario.null, i) for i in range(runs)]
    results = [scenario.analyse(np.random.default_rng(seed), truth) for seed in seeds]
    papers = [getattr(paper, "p", paper) for _, paper in results]
    findings = [headline for headline, _ in results if isinstance(headline, stats.Finding)]
    return findings, [p for p in papers if isinstance(p, float)]


def share(flags: list[bool]) -> str:
    return f"{np.mean(flags):.1%}" if flags else "–"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="null studies per scenario")
    parser.add_argument("--only", default="", help="run the scenarios whose name holds this")
    options = parser.parse_args()
    print(f"Simulation: {options.runs} studies with no effect, {options.runs // 5} with one.\n")
    print(
        "| Analysis | False positives | Paper's method | Not estimable "
        "| True effect | Mean estimate | 95% coverage | Power |\n" + "|---" * 8 + "|"
    )
    sound = True
    for scenario in (s for s in SCENARIOS if options.only.lower() in s.name.lower()):
        findings, papers = run(scenario, scenario.null, options.runs)
        rejected = [finding.p < ALPHA for finding in findings]
        sound &= binomtest(sum(rejected), len(rejected), ALPHA, "greater").pvalue > 0.001
        cells = [scenario.name, share(rejected), share([p < ALPHA for p in papers])]
        cells.append(str(options.runs - len(findings)))
        if (effect := scenario.effect) == scenario.null:
            cells += ["–"] * 4
        else:
            findings, _ = run(scenario, effect, options.runs // 5)
            cells += [
                f"{effect:g}",
                f"{np.mean([finding.estimate for finding in findings]):.3g}",
                share([finding.lower <= effect <= finding.upper for finding in findings]),
                share([finding.p < ALPHA for finding in findings]),
            ]
        print("|", " | ".join(cells), "|", flush=True)
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
