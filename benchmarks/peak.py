"""The peak method's speed, its following of a moving favourite, and its fit to real answers.

python -m benchmarks.peak speed | growth | drift | held-out FILE
"""

import argparse
import csv
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.populations import MONTH, ROUNDS, cube, run
from devices.space import Array, Parameter, Space
from optimizer.engine import methods
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers, Batch, Tuner
from optimizer.engine.peak import landscape
from optimizer.engine.simulation import Participant, monthly_rounds
from optimizer.engine.validation import cross_validate

MOVE = 0.4  # of the range, during the study
RESULTS = {"a": A_WON, "b": B_WON, "tie": TIE}


def steps(tuner: Tuner, person: Participant) -> Iterator[float]:
    """CPU seconds to take each answer and propose the next pair."""
    pair = tuner.ask(Batch()).settings
    while True:
        answer = Answers.of([pair], [person.prefers(*pair)])
        start = time.process_time()
        tuner.tell(answer)
        pair = tuner.ask(Batch()).settings
        yield time.process_time() - start


def speed(people: int = 8) -> None:
    from benchmarks.botorch_tuner import BoTorchTuner

    space, seconds = cube(4), []
    for seed in range(people):
        for tuner in (methods.tuner("peak", "live", space, seed), BoTorchTuner(space, seed)):
            seconds.append(list(islice(steps(tuner, Participant(space, seed)), ROUNDS["live"])))
    for name, average in ("Median", np.median), ("Mean", np.mean):
        ours, theirs = 1000 * average(seconds[::2]), 1000 * average(seconds[1::2])
        print(
            f"{name} live step: peak {ours:.1f} ms, BoTorch {theirs:.0f} ms, {theirs / ours:.0f}x"
        )


def growth() -> None:
    space = cube(4)
    live = list(islice(steps(methods.tuner("peak", "live", space, 0), Participant(space, 0)), 506))
    for count in (50, 500):
        print(f"Mean live step at {count} answers: {1000 * np.mean(live[count - 6 :][:12]):.1f} ms")

    space = cube(2, step=0.025)
    tuner = methods.tuner("peak", "monthly", space, 0)
    answers = Answers.none(2)
    for month in islice(monthly_rounds(tuner, Participant(space, 0), MONTH, compliance=1), 80):
        answers += month.answers
    for count in (len(answers) // 10, len(answers)):
        start, tuner = time.process_time(), methods.tuner("peak", "monthly", space, 0)
        tuner.tell(answers[:count])
        tuner.ask(MONTH)
        print(f"Monthly fit and plan at {count} answers: {time.process_time() - start:.2f} s")


def moving(loop: str, seed: int, distance: float) -> float:
    """The last regret of someone whose landscape slides steadily in a random direction."""
    space = cube(4) if loop == "live" else cube(2, step=0.025)
    rng = np.random.default_rng(seed)
    heading = rng.standard_normal(len(space.parameters))
    heading *= distance / np.linalg.norm(heading)
    person = Participant(space, seed, favourite=rng.uniform(0.3, 0.7, len(heading)) - heading / 2)
    regrets = []
    for step in run(loop, methods.tuner("peak", loop, space, seed), person):
        regrets.append(1 - step.quality)
        person.slide(heading / (ROUNDS[loop] - 1))
    return regrets[-1]


def drift() -> None:
    print("| Last regret | People | Drift modelled | Not modelled |")
    for loop, people in ("live", 192), ("monthly", 16):
        for distance in (MOVE, 0):
            cells = []
            for size in (landscape.DRIFT_SD, 0):
                with mock.patch.object(landscape, "DRIFT_SD", size):
                    regrets = np.array([moving(loop, seed, distance) for seed in range(people)])
                cells.append(f"{regrets.mean():.3f} ± {regrets.std(ddof=1) / people**0.5:.3f}")
            print(f"| {loop}, moves by {distance} | {people} | {' | '.join(cells)} |", flush=True)


def held_out(path: Path) -> None:
    """Of a CSV file with participant, a_<parameter>, b_<parameter> and preferred."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    names = [column[2:] for column in rows[0] if column.startswith("a_")]
    pairs: Array = np.array([[[r[f"{s}_{n}"] for n in names] for s in "ab"] for r in rows], float)
    answers = Answers.of(pairs, [RESULTS[row["preferred"]] for row in rows])
    ranges = zip(names, pairs.min((0, 1)), pairs.max((0, 1)), strict=True)
    space = Space(parameters=tuple(Parameter(name=n, low=a, high=b) for n, a, b in ranges))
    who = np.array([row["participant"] for row in rows])
    print(f"| Held-out log loss | {' | '.join(np.unique(who))} | All |")
    for method in methods.MONTHLY:
        fit = partial(methods.fit, method, space, seed=0)
        found = [f for one in np.unique(who) if (f := cross_validate(fit, answers[who == one], 0))]
        losses = [each.log_loss for each in found]
        losses.append(float(np.average(losses, weights=[each.decided for each in found])))
        print(f"| {method} | {' | '.join(f'{loss:.3f}' for loss in losses)} |")


def main() -> None:
    parts = {"speed": speed, "growth": growth, "drift": drift}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "held-out"])
    parser.add_argument("file", nargs="?", type=Path)
    args = parser.parse_args()
    if args.part in parts:
        parts[args.part]()
    elif args.file:
        held_out(args.file)
    else:
        parser.error("held-out needs a file")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
