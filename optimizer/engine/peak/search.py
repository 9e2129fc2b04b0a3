"""Where to look among the allowed settings: the best one, its contenders, and ones to try."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from devices.space import Array, Space
from optimizer.engine.peak.model import PeakModel

POOL = 2000  # allowed settings that stand for the whole space


@dataclass(frozen=True)
class Effort:
    contenders: int
    refinements: tuple[float, ...]  # radii, as shares of the doubt about the best setting


THOROUGH = Effort(64, (0.4, 0.15))
FINE = Effort(32, (0.25, 0.12, 0.06))  # for the larger cloud of a live session
ROUGH = Effort(32, ())  # enough to choose a live pair, which lies well away from the best anyway


def pool_of(space: Space, seed: int) -> Array:
    """Raises NothingAllowedError where the limits leave nothing."""
    return space.candidates(POOL, np.random.default_rng(seed))


def distinct(*groups: Array) -> Array:
    """The groups' settings without repeats, in order of first appearance."""
    settings = np.vstack(groups)
    return settings[np.sort(np.unique(settings, axis=0, return_index=True)[1])]


class Search:
    """Each use has a random stream of its own, so the order of calls changes nothing."""

    def __init__(
        self,
        model: PeakModel,
        space: Space,
        pool: Array,
        seed: list[int],
        effort: Effort = THOROUGH,
    ) -> None:
        self.model, self.space, self.pool = model, space, pool
        self._seed, self._effort = seed, effort
        self.summits = np.clip(model.landscapes.summits(), 0, 1)
        self.widths = np.full(len(space.parameters), 0.5)
        self.widths[model.family.numeric] = np.exp(np.log(model.landscapes.width).mean(1))
        low, high = np.sort(self.summits, 0)[
            np.multiply([0.16, 0.84], len(self.summits)).astype(int)
        ]
        self.doubt = (high - low) / 2  # an SD of the best setting that a few far rivals leave alone

    def rng(self, use: str) -> np.random.Generator:
        return np.random.default_rng([*self._seed, *use.encode()])

    @cached_property
    def contenders(self) -> Array:
        """Settings that could be the best, each about as often as it is likely to be."""
        return self.allowed(self.summits[: self._effort.contenders])

    @cached_property
    def contender_draws(self) -> Array:
        return self.model.draws(self.contenders)

    @cached_property
    def best(self) -> Array:
        """The allowed setting with the highest expected preference."""
        rng = self.rng("best")
        leaders = self.contenders[np.argsort(-self.contender_draws.mean(1))[:12]]
        middle = self.space.to_unit(leaders).mean(0, keepdims=True)
        best = self._highest(leaders[:1], self.allowed(middle), self.anywhere(12, rng))
        doubt = self.doubt + 0.1 * self.widths
        for radius in self._effort.refinements:
            steps = radius * doubt * rng.standard_normal((12, len(best)))
            unit = self.space.to_unit(best)
            best = self._highest(best[None], self.allowed(unit + np.vstack([steps, -steps])))
        return best

    @cached_property
    def best_draws(self) -> Array:
        return self.model.draws(self.best[None])[0]

    @cached_property
    def regret(self) -> float:
        """By how much the true best is expected to beat `best`."""
        return float(self.hopes[1].mean())

    @cached_property
    def hopes(self) -> tuple[Array, Array]:
        """For each particle: its own best setting, and by how much that beats `best`."""
        summits = self.space.from_unit(self.summits)
        heights = np.where(self.space.in_limits(summits), self.model.own_draws(summits), -np.inf)
        top = self.contender_draws.max(0)
        beaten = np.flatnonzero(heights <= top)
        summits[beaten] = self.contenders[self.contender_draws.T[beaten].argmax(1)]
        return summits, np.maximum(np.maximum(heights, top) - self.best_draws, 0)

    def prospects(self, count: int, rng: np.random.Generator) -> Array:
        """Particles' best settings, each as often as it adds to the regret."""
        settings, gains = self.hopes
        weights = gains.astype(float) + 1e-9
        return settings[rng.choice(len(gains), count, p=weights / weights.sum())]

    def anywhere(self, count: int, rng: np.random.Generator) -> Array:
        return self.pool[rng.choice(len(self.pool), min(count, len(self.pool)), replace=False)]

    def flanks(self, count: int, rng: np.random.Generator) -> Array:
        """Settings on all sides of the best, in opposite pairs: (2, count, d)."""
        directions = rng.standard_normal((count, len(self.widths)))
        directions *= self.doubt**0.5 * self.widths**0.5 + 1e-3
        lengths = np.linalg.norm(directions / self.widths, axis=1, keepdims=True)
        steps = directions / lengths * rng.uniform(0.2, 1.1, (count, 1))
        unit = self.space.to_unit(self.best) + np.vstack([steps, -steps])
        return self.allowed(unit).reshape(2, count, -1)

    def neighbours(
        self, settings: Array, radius: float, count: int, rng: np.random.Generator
    ) -> Array:
        """For each setting, itself and others that differ from it in some of the parameters."""
        shape = len(settings), count, len(self.widths)
        steps = radius * self.widths * rng.standard_normal(shape) * (rng.random(shape) < 0.6)
        near = self.allowed(np.vstack(self.space.to_unit(settings)[:, None] + steps))
        near[::count] = settings
        return near

    def allowed(self, unit: Array) -> Array:
        """For each point in unit coordinates, an allowed setting there or close by."""
        space = self.space
        settings = space.from_unit(unit)
        barred = ~space.in_limits(settings)
        if barred.any():
            # Walk from the nearest allowed setting up to the limit, where the best often lies.
            goals, known = space.to_unit(settings[barred]), space.to_unit(self.pool)
            scaled = known / self.widths
            nearest = ((scaled**2).sum(1) - 2 * (goals / self.widths) @ scaled.T).argmin(1)
            shares = np.linspace(1, 0, 9)[:, None, None]
            paths = space.from_unit(known[nearest] + shares * (goals - known[nearest]))
            paths[-1] = self.pool[nearest]
            settings[barred] = paths[space.in_limits(paths).argmax(0), np.arange(len(goals))]
        return settings

    def _highest(self, *groups: Array) -> Array:
        settings = np.vstack(groups)
        return settings[self.model.draws(settings).mean(1).argmax()]
