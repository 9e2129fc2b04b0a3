"""Figures 2C and 2D of Lee et al. 2023, on synthetic wearers.

python -m benchmarks.rank_cmaes [--plot FILE]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from devices.space import Array, Parameter, Space
from optimizer.engine.cmaes import RankCMAES
from optimizer.engine.interface import Answers, Batch
from optimizer.engine.ranknet_training import PAIRS, train_on_preferred
from optimizer.engine.wearers import starter_cohort

SPACE = Space(
    parameters=(
        Parameter(name="rise_time", low=10, high=40),
        Parameter(name="fall_time", low=5, high=20),
        Parameter(name="peak_time", low=30, high=60),
        Parameter(name="peak_torque", low=7.8, high=20.7),
    )
)
REPEATS, GENERATIONS = 3, 150
MARKS = (10, 20, 30, 50, 100, 150)
FULL, BASELINE, UNSCHEDULED = "RankCMA-ES", "(1+1)-CMA-ES", "RankCMA-ES, λ kept at 8"

# The paper gives no widths, as shares of each range. Two sets are run: EVEN_WIDTH throughout, and
# the same with peak time and torque as narrow as the wearer's own trials.
EVEN_WIDTH = 0.25
WIDTHS = ("a quarter of each range", "those of the wearer's trials")


def session(tuner: RankCMAES, centre: Array, widths: Array) -> Array:
    """The parent's score, 1 at best, after each generation."""
    scores = []
    for _ in range(GENERATIONS):
        pair = tuner.ask(Batch()).settings
        distances = (((SPACE.to_unit(pair) - centre) / widths) ** 2).sum(-1)
        tuner.tell(Answers.of([pair], [np.sign(distances[1] - distances[0])]))
        scores.append(np.exp(-distances.min() / 2))
    return np.array(scores)


def run(pairs: int) -> dict[str, dict[str, Array]]:
    """By widths and method, scores of shape (wearers, generations), averaged over the repeats."""
    cohort, rng = starter_cohort(), np.random.default_rng(1)
    curves: dict[str, dict[str, list[Array]]] = {
        widths: {FULL: [], BASELINE: [], UNSCHEDULED: []} for widths in WIDTHS
    }
    for wearer, trials in enumerate(cohort.preferred):
        others = cohort.preferred[:wearer] + cohort.preferred[wearer + 1 :]
        start = time.process_time()
        net = train_on_preferred(SPACE, replace(cohort, preferred=others), wearer, pairs=pairs)
        took = time.process_time() - start
        print(f"Without wearer {wearer}: {took:.0f} CPU s, accuracy {net.about.accuracy:.3f}")
        own = SPACE.to_unit(np.column_stack([np.zeros((len(trials), 2)), trials]))[:, 2:]
        rise_and_fall = stats.truncnorm.rvs(-2, 2, 0.5, 0.25, size=2, random_state=rng)
        centre = np.clip([*rise_and_fall, *own.mean(0)], 0, 1)
        shapes = np.full(4, EVEN_WIDTH), np.array([EVEN_WIDTH, EVEN_WIDTH, *own.std(0, ddof=1)])
        seeds = range(wearer * REPEATS, (wearer + 1) * REPEATS)
        methods = [(FULL, net, 10), (BASELINE, None, 10), (UNSCHEDULED, net, None)]
        for name, widths in zip(WIDTHS, shapes, strict=True):
            for method, ranker, halve_every in methods:
                tuners = [RankCMAES(SPACE, seed, ranker, halve_every=halve_every) for seed in seeds]
                curves[name][method].append(
                    np.mean([session(t, centre, widths) for t in tuners], 0)
                )
    return {name: {m: np.array(c) for m, c in by.items()} for name, by in curves.items()}


def interval(scores: Array) -> tuple[Array, Array]:
    """The mean over wearers, and half the width of its 95% interval."""
    return scores.mean(0), stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)


def table(curves: dict[str, Array]) -> None:
    gains = {f"Gain over {m}": curves[FULL] - curves[m] for m in (BASELINE, UNSCHEDULED)}
    print("Generation", *MARKS, sep=" | ")
    for name, scores in (curves | gains).items():
        mean, margin = interval(scores)
        print(name, *(f"{mean[g - 1]:.3f} ± {margin[g - 1]:.3f}" for g in MARKS), sep=" | ")


def plot(results: dict[str, dict[str, Array]], path: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    figure.suptitle("Simulation: 12 synthetic wearers, mean and 95% interval")
    generations = np.arange(1, GENERATIONS + 1)
    rows = figure.subplots(len(results), 2, sharex=True, sharey=True)
    for row, (widths, curves) in zip(rows, results.items(), strict=True):
        for axes, (rival, colour) in zip(row, [(BASELINE, "C1"), (UNSCHEDULED, "C3")], strict=True):
            for method, shade in [(FULL, "C0"), (rival, colour)]:
                mean, margin = interval(curves[method])
                axes.plot(generations, mean, color=shade, label=method)
                axes.fill_between(generations, mean - margin, mean + margin, color=shade, alpha=0.2)
            axes.axhline(1, color="grey", linestyle="--")
            axes.set(title=f"Widths: {widths}", xlabel="Generation", ylabel="Score")
            axes.label_outer()
            axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    parser.add_argument("--pairs", type=int, default=PAIRS, help="for each RankNet")
    arguments = parser.parse_args()
    results = run(arguments.pairs)
    for widths, curves in results.items():
        print(f"\nSimulated score, with its 95% interval over wearers. Widths: {widths}")
        table(curves)
    if arguments.plot:
        plot(results, arguments.plot)
