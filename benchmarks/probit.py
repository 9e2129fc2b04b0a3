"""The probit GP and S-UCB beside stock BoTorch, on simulated answers.

python -m benchmarks.probit [cross-validation] [planning] [literal] [false-positives]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.stock_gp import StockGP, literal_batch
from devices.ordering import hub_and_spoke
from devices.space import Array, Parameter, Space
from optimizer.engine.interface import Answers, Batch, Model
from optimizer.engine.lookahead import pick_batch
from optimizer.engine.probit import fit, one_thread
from optimizer.engine.sucb import SUCB
from optimizer.engine.validation import cross_validate, tells_apart

Rng = np.random.Generator

GRID = Space(  # 1,500 settings
    parameters=(
        Parameter(name="frequency", low=10, high=108, step=2),
        Parameter(name="pulse_width", low=210, high=500, step=10),
    )
)


def liking(space: Space, settings: Array, height: float = 4.0) -> Array:
    """One peak, `height` noise SDs high."""
    return height * np.exp(-((space.to_unit(settings) - 0.35) ** 2).sum(-1) / (2 * 0.25**2))


def random_answers(space: Space, count: int, settings: int, rng: Rng, height: float = 4) -> Answers:
    """Independent answers about random pairs of that many settings."""
    used = space.candidates(settings, rng)
    pairs = used[[rng.choice(len(used), 2, replace=False) for _ in range(count)]]
    felt = rng.normal(liking(space, pairs, height))
    return Answers.of(pairs, np.sign(felt[:, 0] - felt[:, 1]))


def diary(
    space: Space, calendar: Array, rng: Rng, height: float = 4, day_share: float = 0.5, day: int = 0
) -> Answers:
    """Each day against the day before; `day_share` of the noise variance belongs to the day."""
    days = np.column_stack([np.arange(1, len(calendar)), np.arange(len(calendar) - 1)])
    lived = rng.normal(liking(space, calendar, height), day_share**0.5)
    felt = rng.normal(lived[days], (1 - day_share) ** 0.5)
    return Answers.of(calendar[days], np.sign(felt[:, 0] - felt[:, 1]), day + days)


def hub_calendar(space: Space, months: int, rng: Rng) -> Array:
    """Nine random programs a month."""
    orders = [hub_and_spoke(rng.random(9), 30, 4, rng) for _ in range(months)]
    return np.vstack([space.candidates(9, rng)[order] for order in orders])


def tune(tuner: SUCB, months: int, days: int, rng: Rng, height: float = 4) -> list[float]:
    """Plan and answer that many months. Returns the CPU seconds of each plan, with its fit."""
    seconds = []
    for month in range(months):
        start = time.process_time()
        plan = tuner.ask(Batch(programs=9, new=6, turns=days, hubs=4))
        seconds.append(time.process_time() - start)
        tuner.tell(diary(tuner.space, plan.settings[plan.order], rng, height, day=month * days))
    return seconds


def cross_validation() -> None:
    methods: dict[str, Callable[[Space, Answers], Model]] = {"stock": StockGP, "ours": fit}
    print("Ten repeats of five folds: answers, settings; CPU s, accuracy and log loss; speed-up")
    for count, settings in [(30, 15), (900, 100), (3000, 500)]:
        answers = random_answers(GRID, count, settings, np.random.default_rng(count))
        seconds, cells = [], []
        for name, method in methods.items():
            method(GRID, answers[:20])  # leave imports and first calls out of the timing
            start = time.process_time()
            found = cross_validate(partial(method, GRID), answers, seed=0)
            seconds.append(time.process_time() - start)
            if found:
                cells.append(f"{name} {seconds[-1]:.2f} {found.accuracy:.3f} {found.log_loss:.3f}")
        print(count, settings, *cells, f"{seconds[0] / seconds[1]:.1f}x", sep=" | ", flush=True)


def planning() -> None:
    print("CPU seconds to fit and plan nine programs")
    continuous = Space(parameters=tuple(Parameter(name=name, high=1) for name in "abcde"))
    for name, space in [("1,500-setting grid", GRID), ("5 continuous parameters", continuous)]:
        seconds = tune(SUCB(space, 0), 14, 45, np.random.default_rng(0))
        print(f"{name}: after 1 month {seconds[1]:.2f}, after 13 {seconds[13]:.2f}")
    tuner = SUCB(GRID, 0)
    tuner.tell(random_answers(GRID, 900, 100, np.random.default_rng(0)))
    print(f"900 answers of 100 settings: {tune(tuner, 1, 30, np.random.default_rng(0))[0]:.2f}")


def literal(cases: int = 10) -> None:
    same, seconds = 0, np.zeros(2)
    for seed in range(cases):
        rng = np.random.default_rng(seed)
        answers = random_answers(GRID, 30, 9, rng)
        model, pool = fit(GRID, answers), GRID.candidates(200, rng)
        pool = pool[~(pool[:, None] == answers.settings).all(-1).any(-1)]
        start = time.process_time()
        theirs = literal_batch(model, answers, pool, 6)
        between = time.process_time()
        same += pick_batch(model, pool, 6) == theirs
        seconds += [between - start, time.process_time() - between]
    print(f"The literal loop's six picks of about 200, in its order: {same} of {cases} cases")
    print("CPU seconds a batch: literal {:.2f}, ours {:.2f}".format(*seconds / cases))


def winner_stays(rng: Rng, height: float) -> Answers:
    champion, *challengers = GRID.candidates(51, rng)
    pairs, results = [], []
    for challenger in challengers:
        pairs.append(np.array([champion, challenger]))
        felt = rng.normal(liking(GRID, pairs[-1], height))
        results.append(np.sign(felt[0] - felt[1]))
        champion = pairs[-1][felt.argmax()]
    return Answers.of(pairs, results)


def false_positives() -> None:
    def months(rng: Rng, height: float, count: int = 3, share: float = 0.5) -> Answers:
        return diary(GRID, hub_calendar(GRID, count, rng), rng, height, share)

    def undated(rng: Rng, height: float) -> Answers:
        answers = months(rng, height, share=1)
        return Answers.of(answers.pairs, answers.results)

    def tuned(rng: Rng, height: float) -> Answers:
        tuner = SUCB(GRID, int(rng.integers(2**31)))
        tune(tuner, 3, 30, rng, height)
        return tuner.answers

    designs: list[tuple[str, int, Callable[[Rng, float], Answers]]] = [
        ("90 independent answers", 1000, lambda rng, h: random_answers(GRID, 90, 20, rng, h)),
        ("1 month, half the noise by day", 1000, partial(months, count=1)),
        ("3 months, half the noise by day", 1000, months),
        ("3 months, all the noise by day", 1000, partial(months, share=1)),
        ("the same, days not recorded", 1000, undated),
        ("50 choices, the winner stays", 1000, winner_stays),
        ("3 months planned by S-UCB", 200, tuned),
    ]
    print("Share with p ≤ 0.05: pure noise (people); a peak 4 noise SDs high (people)")
    for name, people, design in designs:
        cells = []
        for height, count in [(0.0, people), (4.0, people // 5)]:
            rng = np.random.default_rng(0)
            p = np.array([tells_apart(GRID, design(rng, height), k, 399) for k in range(count)])
            cells.append(f"{np.mean(p <= 0.05):.3f} ({count})")
        print(name, *cells, sep=" | ", flush=True)


PARTS: dict[str, Callable[[], None]] = {
    "cross-validation": cross_validation,
    "planning": planning,
    "literal": literal,
    "false-positives": false_positives,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help="all of them, unless named")
    parts = parser.parse_args().parts or list(PARTS)
    if not set(parts) <= set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    for part in parts:
        one_thread(PARTS[part])()
