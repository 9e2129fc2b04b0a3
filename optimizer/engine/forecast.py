"""How many months or choices a study needs, judged on simulated participants."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from devices.space import Array, Space
from optimizer.engine import methods
from optimizer.engine.interface import Answers, Batch
from optimizer.engine.simulation import (
    LANDSCAPES,
    Participant,
    Round,
    live_rounds,
    monthly_rounds,
)

LEARNERS = ("peak", "rank_cma_es")  # the methods that earlier participants can teach


@dataclass(frozen=True)
class Scenario:
    """A study, and what is assumed about its participants."""

    loop: str
    space: Space
    rounds: int  # choices, or periods between visits
    batch: Batch  # of one period
    noise: float = 0.15  # SD of a judged difference, where worst to best is 1
    compliance: float = 0.85  # share of daily surveys that are answered
    landscapes: Sequence[str] = tuple(LANDSCAPES)  # participants have each in turn
    cohort: int = 0  # participants who have finished before
    spread: float | None = None  # SD of favourites, as a share of each range; None is anywhere
    seed: int = 0

    def participant(self, number: int) -> Participant:
        """The same person for every method. Negative numbers are the cohort."""
        rng = np.random.default_rng([self.seed, number + self.cohort])
        favourite = None
        if self.spread is not None:
            favourite = self.space.from_unit(rng.normal(self._usual, self.spread))
        landscape = LANDSCAPES[self.landscapes[number % len(self.landscapes)]]
        seed = int(rng.integers(2**31))
        return Participant(self.space, seed, landscape, favourite=favourite, noise=self.noise)

    def run(self, method: str, number: int, prior: Any = None) -> list[Round]:
        person = self.participant(number)
        tuner = methods.tuner(method, self.loop, self.space, int(person.rng.integers(2**31)), prior)
        if self.loop == "live":
            return list(islice(live_rounds(tuner, person), self.rounds))
        return list(islice(monthly_rounds(tuner, person, self.batch, self.compliance), self.rounds))

    def runs(self, method: str, people: int) -> int:
        return people + (self.cohort if method in LEARNERS else 0)

    @cached_property
    def _usual(self) -> Array:
        return self.space.to_unit(self.space.candidates(1, np.random.default_rng(self.seed))[0])


@dataclass(frozen=True)
class Forecast:
    quality: Array  # (people, rounds): the utility of the recommendation after each round
    lived: float  # the mean utility of the settings used

    def reached(self, goal: float) -> Array:
        """After each round, the share of people whose recommendation is at least this good."""
        return (self.quality >= goal).mean(0)

    def rounds_needed(self, goal: float, share: float) -> int | None:
        """The first round from which that share of people are at the goal to the end, if any."""
        short = np.flatnonzero(self.reached(goal) < share - 1e-9)
        needed = int(short.max(initial=-1)) + 2
        return needed if needed <= self.quality.shape[1] else None

    @property
    def errors(self) -> Array:
        """The standard error of the mean quality after each round."""
        return self.quality.std(0, ddof=1) / math.sqrt(len(self.quality))


def forecast(
    scenario: Scenario, method: str, people: int, tick: Callable[[], object] = lambda: None
) -> Forecast:
    """`tick` is called after each of `scenario.runs(method, people)` participants."""
    earlier = []
    for number in range(people - scenario.runs(method, people), 0):
        rounds = scenario.run(method, number)
        earlier.append(sum((step.answers for step in rounds[1:]), rounds[0].answers))
        tick()
    prior, courses = _prior(scenario, method, earlier), []
    for number in range(people):
        courses.append([(step.quality, step.lived) for step in scenario.run(method, number, prior)])
        tick()
    quality, lived = np.moveaxis(np.array(courses), -1, 0)
    return Forecast(quality, float(lived.mean()))


def _prior(scenario: Scenario, method: str, earlier: list[Answers]) -> Any:
    if method == "rank_cma_es" and earlier:
        from optimizer.engine.ranknet_training import train_on_comparisons

        return train_on_comparisons(scenario.space, sum(earlier[1:], earlier[0]), scenario.seed)
    return methods.cohort_prior(scenario.space, earlier)
