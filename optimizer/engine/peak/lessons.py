"""What a comparison would teach about which setting is best."""

import numpy as np

from devices.space import Array
from optimizer.engine.peak.likelihood import LAPSE
from optimizer.engine.peak.search import Search

LONG_SHOT = 2.0  # a particle is one if it has this many times the mean regret


class Lessons:
    """The doubt about the best setting, and how planned comparisons of options would reduce it.

    An answer is treated as a linear measurement of the particles. Its worth is then known before
    it is given, so a whole month can be planned, each day allowing for the days before.
    """

    def __init__(self, search: Search, suspicion: float = 0) -> None:
        self._keenness = search.model.keenness
        doubt = _doubt(search, suspicion)
        # The product of a comparison's chances with these columns is its answer's covariance with
        # the doubt, then its mean, then its covariance with the news in each planned answer.
        self._directions = doubt.shape[1]
        self._columns = np.hstack([doubt, np.ones_like(doubt[:, :1])])

    def consider(self, draws: Array) -> None:
        """Take these options, as each particle's preference for each: (options, particles)."""
        odds = draws - 0.5
        odds *= self._keenness
        self._odds = np.exp(odds.clip(-40, 40, odds), out=odds)

    def worth(self, a: Array, b: Array | int) -> Array:
        """The variance removed by comparing each of the options `a` with its `b`, or with one."""
        taught, _, _, unknown = self._split(self._chances(a, b) @ self._columns)
        return (taught**2).sum(1) / unknown

    def plan(self, a: int, b: int) -> None:
        """Count on the answer to one comparison."""
        chances = self._chances(np.array([a]), b)
        taught, expected, foreseen, unknown = self._split(chances @ self._columns)
        planned = self._columns[:, self._directions + 1 :]
        news = (1 - LAPSE) * (2 * chances.T - 1) - expected - planned @ foreseen.T
        news /= np.sqrt(unknown)
        self._columns[:, : self._directions] -= news @ taught / np.sqrt(unknown)
        self._columns = np.hstack([self._columns, news])

    def _chances(self, a: Array, b: Array | int) -> Array:
        first = self._odds[a]
        return np.divide(first, first + self._odds[b], out=first)

    def _split(self, moments: Array) -> tuple[Array, Array, Array, Array]:
        """For ±1 answers: the three parts of `_columns`, and the variance that is still unknown."""
        moments = moments * (2 * (1 - LAPSE) / len(self._columns))
        k = self._directions
        expected, foreseen = moments[:, k] - (1 - LAPSE), moments[:, k + 1 :]
        return moments[:, :k], expected, foreseen, 1 - expected**2 - (foreseen**2).sum(1)


def _doubt(search: Search, suspicion: float) -> Array:
    """For each particle, an arrow from `best` towards its own best, of squared length its regret.

    Near a peak, regret is the squared error of the estimate, so the variance that an answer removes
    from the arrows is the regret that it removes. A distant rival counts for what it would gain.

    One answer hardly moves a long shot, such as "all that was tried is flat, and the peak is
    elsewhere", though a few would settle it. `suspicion` gives those extra weight.
    """
    (settings, gains), family = search.hopes, search.model.family
    points = family.points(np.vstack([search.best, settings]))
    places = np.hstack([points.numbers / search.widths[family.numeric], points.choices])
    arrows = places[1:] - places[0]
    arrows /= np.linalg.norm(arrows, axis=1, keepdims=True) + 1e-9
    extra = suspicion * np.maximum(gains - LONG_SHOT * search.regret, 0)[:, None]
    arrows *= np.sqrt(gains[:, None] + extra)
    arrows -= arrows.mean(0)
    # The directions that are nearly settled will need their turn too.
    variances, axes = np.linalg.eigh(arrows.T @ arrows)
    shares = variances / (variances.mean() + 1e-12)
    evened = arrows @ (axes * (shares + 0.05) ** -0.25)
    return np.hstack([evened, np.sqrt(extra) - np.sqrt(extra).mean()]).astype(gains.dtype)
