"""Regret beside BoTorch on simulated participants of our own, the same people for both.

python -m benchmarks.landscapes live anyone --people 56 --cache ~/.cache/trialtune-baselines
"""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.populations import POPULATIONS, landscape_of, run
from devices.space import Array
from optimizer.engine import methods
from optimizer.engine.interface import Answers, Tuner
from optimizer.engine.peak.tuner import MonthlyTuner
from optimizer.engine.simulation import Participant

MARKS = {"live": (10, 15, 25, 50), "monthly": (1, 2, 3, 4, 5, 6, 7, 8)}
CHECKS = {"live": (10, 25, 50), "monthly": (2, 4, 8)}
COHORTS, COHORT_SIZE, FORERUNNER_SEEDS = 4, 6, 100_000


@cache
def cohort_prior(loop: str, population: str, number: int) -> dict[str, Any] | None:
    """Learned from people who went through the same loop, as in a real study."""
    forerunner = POPULATIONS[population].forerunner
    if forerunner is None:
        return None
    earlier = []
    for seed in FORERUNNER_SEEDS + COHORT_SIZE * number + np.arange(COHORT_SIZE):
        person = forerunner(loop, int(seed))
        rounds = run(loop, methods.tuner(methods.DEFAULT, loop, person.space, int(seed)), person)
        earlier.append(sum((step.answers for step in rounds), Answers.none(len(person.favourite))))
    return methods.cohort_prior(person.space, earlier)


def course(loop: str, tuner: Tuner, person: Participant) -> Array:
    """In each round: regret, lived utility, and whether the stated region and gain bound held."""
    rows = []
    for number, step in enumerate(run(loop, tuner, person), 1):
        held = [np.nan, np.nan]
        if number in CHECKS[loop] and isinstance(tuner, MonthlyTuner):
            outlook = tuner.outlook()
            inside = outlook.region.contains(person.space, person.favourite)
            held = [float(inside), float(1 - step.quality <= outlook.gain_bound)]
        rows.append([1 - step.quality, step.lived, *held])
    return np.array(rows, float).T


def ours(loop: str, population: str, seed: int, method: str = methods.DEFAULT) -> Array:
    person = POPULATIONS[population].person(loop, seed)
    prior = cohort_prior(loop, population, seed // 4 % COHORTS) if method == "peak" else None
    return course(loop, methods.tuner(method, loop, person.space, seed, prior), person)


def baseline(loop: str, population: str, seed: int, folder: Path) -> Array:
    """BoTorch is slow, and takes no cohort, so each person's run is kept."""
    make = POPULATIONS[population].person
    file = folder / f"{loop}-{make.__name__}-{seed}.npy"
    if not file.exists():
        from benchmarks.botorch_tuner import BoTorchTuner

        person = make(loop, seed)
        folder.mkdir(parents=True, exist_ok=True)
        np.save(file, course(loop, BoTorchTuner(person.space, seed), person))
    return np.load(file)


def show(label: str, loop: str, runs: Array) -> None:
    regrets, lived = runs[:, 0], runs[:, 1]
    errors = regrets.std(0) / max(len(regrets) - 1, 1) ** 0.5
    cells = [f"{regrets[:, n - 1].mean():.3f} ± {errors[n - 1]:.3f}" for n in MARKS[loop]]
    print(f"| {label} | {len(regrets)} | {' | '.join(cells)} | {lived.mean():.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loop", choices=MARKS)
    parser.add_argument("population", choices=POPULATIONS)
    parser.add_argument("--method", default=methods.DEFAULT)
    parser.add_argument("--people", type=int, default=56)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="run BoTorch too, and keep its results here")
    args = parser.parse_args()

    loop, seeds = args.loop, range(args.first_seed, args.first_seed + args.people)
    runs = {args.method: np.array([ours(loop, args.population, s, args.method) for s in seeds])}
    if args.cache:
        runs["botorch"] = np.array([baseline(loop, args.population, s, args.cache) for s in seeds])

    groups = {args.population: np.ones(len(seeds), bool)}
    if args.population == "anyone":
        shapes = np.array([landscape_of(seed) for seed in seeds])
        sizes = np.array([len(POPULATIONS["anyone"].person(loop, s).favourite) for s in seeds])
        groups |= {shape: shapes == shape for shape in np.unique(shapes)}
        groups |= {f"{size} parameters": sizes == size for size in np.unique(sizes)}
    print(f"| {loop} | People | {' | '.join(map(str, MARKS[loop]))} | Lived |")
    for group, rows in groups.items():
        for method, results in runs.items():
            show(f"{group}, {method}", loop, results[rows])
    for claim, row in (("region", 2), ("bound on the gain", 3)) * (args.method == "peak"):
        held = [f"{runs['peak'][:, row, n - 1].mean():.1%} after {n}" for n in CHECKS[loop]]
        print(f"The 90% {claim} held for {', '.join(held)}.")
    if args.cache and loop == "live":
        goal = runs["botorch"][:, 0, -1].mean()
        reached = np.flatnonzero(runs[args.method][:, 0].mean(0) <= goal)
        when = f"after {reached[0] + 1} choices" if len(reached) else "never"
        print(f"{args.method} matches BoTorch's last regret {when}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
