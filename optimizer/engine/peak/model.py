"""One participant's preferences as a cloud of landscapes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from devices.space import Array, Space
from optimizer.engine.interface import A_WON, B_WON, Answers
from optimizer.engine.peak.landscape import Family, Points
from optimizer.engine.peak.likelihood import Likelihood, lean, waves
from optimizer.engine.peak.prior import Prior
from optimizer.engine.peak.sampler import Particles, by_weight, from_scratch

PARTICLES = 1000
CARE = 3  # times the usual moves: a tuner must weigh rare landscapes too, and a mean need not
QUICK_PARTICLES = 200  # enough for means, as in maps
FOLD_PARTICLES = 100  # enough for means over many fits, as in cross-validation
CHUNK = 256  # settings at a time, to stay in the processor's cache


class PeakModel:
    """An `interface.Model`. Preference is about 1 at the best setting and 0 far from it."""

    def __init__(self, likelihood: Likelihood, latent: Array, residuals: Array) -> None:
        self._likelihood, self.family, self.latent = likelihood, likelihood.family, latent
        self.landscapes = landscapes = likelihood.landscapes(latent)
        self._top = np.maximum(landscapes.rival_height.max(0), 1)
        self.keenness = landscapes.keenness * self._top  # log-odds per unit of preference
        self._residuals = residuals  # in log-odds
        self._wave_heights = residuals / self.keenness

    @classmethod
    def of(cls, likelihood: Likelihood, cloud: Particles, rng: np.random.Generator) -> "PeakModel":
        return cls(likelihood, cloud.latent, likelihood.residuals(cloud.latent, cloud.fit, rng))

    def thinned(self, count: int) -> "PeakModel":
        """With at most this many particles. Any slice of them is a fair sample."""
        return PeakModel(self._likelihood, self.latent[:, :count], self._residuals[:, :count])

    def after(self, answers: Answers, count: int, rng: np.random.Generator) -> "PeakModel":
        """A sample of the particles, each as often as it foresaw one or two further answers."""
        a, b = self._chances(answers.pairs)
        results = answers.results[:, None]
        # As in `Likelihood`, a tie counts as a win and a loss.
        chances = np.where(results == B_WON, 1, a) * np.where(results == A_WON, 1, b)
        kept = by_weight(np.log(chances).sum(0), count, rng)
        return PeakModel(self._likelihood, self.latent.take(kept, 1), self._residuals.take(kept, 1))

    @property
    def noise(self) -> float:
        """A logistic difference has SD π/√3, of which each setting brings half the variance."""
        return float(np.pi / 6**0.5 / np.median(self.keenness))

    def draws(self, settings: Array) -> Array:
        """Each particle's present preference for each setting: (settings, particles)."""
        return self._at(self.family.points(settings))

    def own_draws(self, settings: Array) -> Array:
        """Each particle's present preference for its own row of `settings`."""
        return self._at(replace(self.family.points(settings), own=True))[0]

    def _at(self, points: Points) -> Array:
        draws = self.landscapes.heights(points)
        draws /= self._top
        draws += points.times(waves(points), self._wave_heights)
        return draws

    def predict(self, settings: Array) -> tuple[Array, Array]:
        draws = (self.draws(chunk) for chunk in _chunks(settings))
        mean, sd = np.hstack([(part.mean(1), part.std(1)) for part in draws]).astype(float)
        return mean, sd

    def a_wins(self, pairs: Array) -> Array:
        return np.concatenate([self._a_wins(chunk) for chunk in _chunks(pairs)]).astype(float)

    def _a_wins(self, pairs: Array) -> Array:
        a, b = (chances.mean(1) for chances in self._chances(pairs))
        return a / (a + b)

    def _chances(self, pairs: Array) -> list[Array]:
        """Twice each particle's chance that a wins, and that b does."""
        log_odds = self.keenness * (self.draws(pairs[:, 0]) - self.draws(pairs[:, 1]))
        return [1 + lean(sign * log_odds - self._likelihood.threshold) for sign in (1, -1)]


def posterior(
    prior: Prior, answers: Answers, seed: int, particles: int, care: int = 1
) -> PeakModel:
    rng = np.random.default_rng([seed, len(answers)])
    likelihood = Likelihood(prior.family, answers)
    return PeakModel.of(likelihood, from_scratch(prior, likelihood, particles, rng, care), rng)


def fit(
    space: Space,
    answers: Answers,
    seed: int,
    cohort: Mapping[str, Any] | None = None,
    particles: int = QUICK_PARTICLES,
) -> PeakModel:
    return posterior(Prior(Family(space), cohort), answers, seed, particles)


def _chunks(rows: Array) -> list[Array]:
    return np.array_split(np.asarray(rows, float), len(rows) // CHUNK + 1)
