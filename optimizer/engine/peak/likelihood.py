"""How probable one participant's answers are under each landscape.

An answer is logistic in the difference of two heights, with lapses. What the peaks leave out is a
Gaussian process, and is integrated out, as are good and bad days, to second order in the score
(the slope of an answer's log probability). That keeps both out of the particles.
"""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from devices.space import Array
from optimizer.engine.interface import B_WON, TIE, Answers
from optimizer.engine.peak.landscape import FLOAT, Family, Landscapes, Points
from optimizer.engine.peak.noise import normals

LAPSE = 0.04  # share of answers given at random
DAY_VARIANCE = 0.7  # of a day's own effect, in squared log-odds; all the noise of an answer is 3.3
INFORMATION = 0.18  # in a typical answer, about its log-odds; a coin flip has the most, 0.25
WAVES, WAVE_LENGTH = 32, 0.15  # the length scale is this times √parameters
USUAL_ANSWERS, USUAL_DAYS = 50, 240  # drift is slower over anything shorter
# That the favourite moves. Months of answers can overturn long odds, and one session's cannot.
SESSION_DRIFT_CHANCE, MONTHS_DRIFT_CHANCE = 0.3, 0.08
EPOCHS = 8  # uses of a setting within one epoch share a point


def lean(log_odds: Array) -> Array:
    """2p - 1, where p is the probability of the answer that has these log-odds."""
    return (1 - LAPSE) * np.tanh(0.5 * log_odds)


def waves(points: Points) -> Array:
    """Fourier features of a unit squared-exponential process (Rahimi and Recht 2007)."""
    length = WAVE_LENGTH * max(points.numbers.shape[1], 1) ** 0.5
    inputs = np.hstack([points.numbers / length, points.choices])
    phases = inputs @ _frequencies(inputs.shape[1])
    return np.hstack([np.cos(phases), np.sin(phases)]) / WAVES**0.5


@cache
def _frequencies(dimensions: int) -> Array:
    """Normal quantiles of an additive recurrence, which are more even than random draws."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    steps = ratio ** -np.arange(1.0, dimensions + 1)
    return ndtri((0.5 + np.outer(steps, np.arange(1, WAVES + 1))) % 1).astype(FLOAT)


class Likelihood:
    def __init__(self, family: Family, answers: Answers) -> None:
        self.family = family
        self._drift_chance = MONTHS_DRIFT_CHANCE if _dated(answers) else SESSION_DRIFT_CHANCE
        ties = answers.results == TIE
        # A tie is a win and a loss that both fell short of a threshold (Rao and Kupper 1967).
        self.threshold = 2 * float(np.arctanh(ties.sum() / (len(answers) + 1)))
        rows = np.concatenate([np.arange(len(answers)), np.flatnonzero(ties)])
        flipped = np.concatenate([answers.results == B_WON, ties[ties]]).astype(int)
        winner_first = rows[:, None], np.stack([flipped, 1 - flipped], 1)

        uses = np.concatenate([answers.pairs, _ages(answers)[..., None]], -1)[winner_first]
        distinct, index = np.unique(uses.reshape(-1, uses.shape[-1]), axis=0, return_inverse=True)
        self.points = family.points(distinct[:, :-1], distinct[:, -1])
        self.winners, self.losers = index.reshape(-1, 2).T
        self.shared_days = _shared_days(answers.days[winner_first], rows)

        features = waves(self.points)
        gaps = features[self.winners] - features[self.losers]
        told = gaps if self.shared_days is None else gaps - INFORMATION * (self.shared_days @ gaps)
        strengths, self.basis = np.linalg.eigh(gaps.T @ told)
        self.strengths = np.maximum(strengths, 0)[:, None]
        # Answers say nothing about the weak directions, which are most of them.
        self.informed = self.strengths[:, 0] > 0.05
        self.projection = np.ascontiguousarray((told @ self.basis[:, self.informed]).T)

    def __call__(self, latent: Array) -> Array:
        """A column for each particle: its log likelihood, then what `residuals` needs of it."""
        landscapes = self.landscapes(latent)
        chances, scores, information = self._answers(landscapes)
        total = np.log(chances).sum(0)
        if self.shared_days is not None:
            total += 0.5 * np.einsum("ij,ij->j", scores, self.shared_days @ scores)
        variance = landscapes.roughness**2
        shrinkage = 1 + self.strengths[self.informed] * (variance * information)
        pulls = self.projection @ scores
        total += 0.5 * (pulls**2 * variance / shrinkage - np.log(shrinkage)).sum(0)
        return np.vstack([total, information, pulls])

    def landscapes(self, latent: Array) -> Landscapes:
        return Landscapes(self.family, latent, self._drift_chance)

    def residuals(self, latent: Array, fit: Array, rng: np.random.Generator) -> Array:
        """For each particle, one posterior draw of the weights of `waves`, in log-odds."""
        information, pulls, roughness = fit[1], fit[2:], self.landscapes(latent).roughness
        variances = 1 / (roughness**-2 + self.strengths * information)
        weights = np.sqrt(variances) * normals(variances.shape, rng)
        weights[self.informed] += variances[self.informed] * pulls
        return self.basis @ weights

    def _answers(self, landscapes: Landscapes) -> tuple[Array, Array, Array]:
        """Each answer's probability and score, and the mean information in an answer."""
        heights = landscapes.heights(self.points)
        heights *= 0.5 * landscapes.keenness
        tilt = heights[self.winners]
        tilt -= heights[self.losers]
        if self.threshold:
            tilt -= 0.5 * self.threshold
        np.tanh(tilt, out=tilt)
        chances = tilt * (0.5 * (1 - LAPSE))
        chances += 0.5
        tilt *= tilt
        slopes = np.subtract(1, tilt, out=tilt)
        slopes *= 0.25 * (1 - LAPSE)
        scores = slopes / chances
        # Half expected and half observed, so that a surprise cannot explain itself away.
        information = slopes.sum(0) + np.einsum("ij,ij->j", scores, scores)
        return chances, scores, information / (2 * max(len(scores), 1))


def _dated(answers: Answers) -> bool:
    return bool(np.isfinite(answers.days).all())


def _ages(answers: Answers) -> Array:
    """How long ago each setting was used, as a share of the study: (m, 2)."""
    if _dated(answers):
        times, usual = answers.days, USUAL_DAYS
    else:
        times, usual = np.arange(len(answers))[:, None] + np.zeros(2), USUAL_ANSWERS
    ago = times.max(initial=-np.inf) - times
    return np.round(EPOCHS * ago / ago.max(initial=usual)) / EPOCHS


def _shared_days(days: Array, answer: Array) -> sparse.csr_array | None:
    """The covariance that sharing a day gives to two different answers, winners first."""
    rows, sides = np.nonzero(np.isfinite(days) & (days[:, :1] != days[:, 1:]))
    if not len(rows):
        return None
    _, day, uses = np.unique(days[rows, sides], return_inverse=True, return_counts=True)
    # The more answers share a day, the less each further one says about it.
    variance = DAY_VARIANCE / (1 + INFORMATION * DAY_VARIANCE * np.maximum(uses - 2, 0))
    entries = (1 - 2 * sides) * np.sqrt(variance[day])
    effects = sparse.csr_array((entries, (rows, day)), shape=(len(days), len(uses)))
    shared = (effects @ effects.T).tocoo()
    shared.data *= answer[shared.row] != answer[shared.col]
    shared.eliminate_zeros()
    return shared.tocsr().astype(FLOAT)
