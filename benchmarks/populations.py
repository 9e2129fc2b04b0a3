"""Simulated studies that differ from the arena's. Each seed is one participant."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from devices.exoboot.space import profile_space
from devices.space import Parameter, Space
from optimizer.engine.interface import Batch, Tuner
from optimizer.engine.simulation import (
    LANDSCAPES,
    Participant,
    Round,
    live_rounds,
    monthly_rounds,
)

ROUNDS = {"live": 50, "monthly": 8}
MONTH = Batch(programs=9, new=6, turns=30)


def cube(dimensions: int, step: float | None = None) -> Space:
    names = [f"x{i}" for i in range(dimensions)]
    return Space(parameters=tuple(Parameter(name=n, low=0, high=1, step=step) for n in names))


def landscape_of(seed: int) -> str:
    return list(LANDSCAPES)[seed % len(LANDSCAPES)]


def anyone(loop: str, seed: int) -> Participant:
    """Every landscape in turn, on 1 to 8 parameters live and on 1 to 4 monthly."""
    space = cube(1 + seed % 8) if loop == "live" else cube(1 + seed % 4, step=0.025)
    return Participant(space, seed, LANDSCAPES[landscape_of(seed)], noise=_noise(seed))


def clustered(loop: str, seed: int, mirrored: bool = False) -> Participant:
    """One of a cohort with similar favourites, live within what the ExoBoot can deliver."""
    space = profile_space() if loop == "live" else cube(2, step=0.025)
    usual = np.array([0.7, 0.75, 0.35, 0.25])[: len(space.parameters)]
    centre = np.random.default_rng([seed, 1]).normal(1 - usual if mirrored else usual, 0.1)
    landscape = LANDSCAPES[("hill", "cone", "ridge", "several_peaks")[seed % 4]]
    favourite = space.from_unit(centre)
    return Participant(space, seed, landscape, favourite=favourite, noise=_noise(seed))


@dataclass(frozen=True)
class Population:
    person: Callable[[str, int], Participant]
    forerunner: Callable[[str, int], Participant] | None = None


POPULATIONS = {
    "anyone": Population(anyone),
    "first": Population(clustered),
    "like": Population(clustered, forerunner=clustered),
    "unlike": Population(clustered, lambda loop, seed: clustered(loop, seed, mirrored=True)),
}


def run(loop: str, tuner: Tuner, person: Participant) -> Iterator[Round]:
    rounds = live_rounds(tuner, person) if loop == "live" else monthly_rounds(tuner, person, MONTH)
    return islice(rounds, ROUNDS[loop])


def _noise(seed: int) -> float:
    return float(np.random.default_rng([seed, 2]).uniform(0.07, 0.2))
