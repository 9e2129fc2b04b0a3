"""The product's tuners, with the defaults of a new study, as the arena calls them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from devices.space import Array, Parameter, Space
from optimizer.engine import methods
from optimizer.engine.interface import A_WON, Answers, Batch, Tuner
from optimizer.engine.wearers import Wearers


class Adapter:
    def __init__(self, tuner: Tuner) -> None:
        self.tuner = tuner
        self.tried: list[Array] = []

    def ask(self) -> Array:
        proposal = self.tuner.ask(Batch())
        return proposal.settings[proposal.order]

    def plan(self, days: int, programs: int, new: int) -> Array:
        proposal = self.tuner.ask(Batch(programs, new, turns=days, tried=tuple(self.tried)))
        self.tried.extend(proposal.settings)
        return proposal.settings[proposal.order]

    def tell(self, winner: Array, loser: Array, days: tuple[int, int] | None = None) -> None:
        self.tuner.tell(Answers.of([[winner, loser]], [A_WON], days))

    def best(self) -> Array:
        return self.tuner.best()


def live(parameters: Sequence[Any], earlier: Sequence[Any], seed: int) -> Adapter:
    return _default("live", parameters, earlier, seed)


def monthly(parameters: Sequence[Any], earlier: Sequence[Any], seed: int) -> Adapter:
    return _default("monthly", parameters, earlier, seed)


def live_paper(parameters: Sequence[Any], earlier: Sequence[Any], seed: int) -> Adapter:
    """RankNet takes about 25 s to train. With nobody to train it on, this is the (1+1)-CMA-ES."""
    space, ranker = space_of(parameters), None
    if earlier:
        from optimizer.engine.ranknet_training import train_on_preferred

        wearers = Wearers(tuple(space.names), tuple(person.preferred for person in earlier))
        ranker = train_on_preferred(space, wearers, seed)
    return Adapter(methods.tuner("rank_cma_es", "live", space, seed, ranker))


def monthly_paper(parameters: Sequence[Any], earlier: Sequence[Any], seed: int) -> Adapter:
    return Adapter(methods.tuner("s_ucb", "monthly", space_of(parameters), seed))


def space_of(parameters: Sequence[Any]) -> Space:
    return Space(
        parameters=tuple(
            Parameter(name=p.name, low=p.low, high=p.high, step=p.step) for p in parameters
        )
    )


def _default(loop: str, parameters: Sequence[Any], earlier: Sequence[Any], seed: int) -> Adapter:
    space = space_of(parameters)
    people = [
        methods.Earlier(Answers.of(p.comparisons, np.full(len(p.comparisons), A_WON)), p.preferred)
        for p in earlier
    ]
    prior = methods.cohort_prior(space, people)
    return Adapter(methods.tuner(methods.DEFAULT, loop, space, seed, prior))
