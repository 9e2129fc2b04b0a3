"""Scores simulated recordings of the movement task, whose repeats and power are known.

python -m benchmarks.task_score
"""

import math

import numpy as np

from surveys.movement.repeats import UnusableError, analyse, power_trace
from surveys.movement.simulation import simulate

RECORDINGS = 500  # for each row
SPEEDS = (0, 3, 5, 7, 10, 30, 100, 300)  # at the peak, in SDs of one axis's noise


def row(speed: float) -> list[str]:
    rng, errors, right = np.random.default_rng(0), [], 0
    for _ in range(RECORDINGS):
        count, rate = int(rng.integers(3, 11)), rng.choice([25, 50, 100, 200])
        simulated = simulate(rng, speed, count, rate=rate)
        try:
            found = analyse(power_trace(simulated.times, simulated.signals), 3, 1.0)
        except UnusableError:
            continue
        right += len(found.repeats) == count
        errors.append(found.score - math.log10(1 + speed**2 / 3))
    error = f"{np.mean(errors):+.2f} ({np.std(errors):.2f})" if errors else ""
    return [f"{speed:g}", str(len(errors)), str(right), error]


if __name__ == "__main__":
    print("| Peak speed | Scored | With the right count | Error of the score, mean (SD) |")
    print("|---|---|---|---|")
    for speed in SPEEDS:
        print(f"| {' | '.join(row(speed))} |")
