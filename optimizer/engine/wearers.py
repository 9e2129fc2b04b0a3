"""Earlier wearers' preferred settings, and Lee et al.'s recipe for making comparisons of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from devices.space import Array, Space
from optimizer.engine.features import features
from optimizer.engine.interface import Answers
from optimizer.engine.ranknet import subset

# A wearer's covariance is pooled with one imagined trial a parameter of this SD, as a share of the
# range. That matters little with the paper's 24 trials, and makes even a single one usable.
ASSUMED_SD = 0.05

# From the abstract of Ingraham et al. 2022: the range of preferences, and how well they repeat.
STARTER_LOW, STARTER_HIGH, STARTER_SD = (54.1, 7.9), (59.2, 19.4), (1.5, 1.7)  # % of stride, N·m


@dataclass(frozen=True)
class Wearers:
    names: tuple[str, ...]  # the parameters that they tuned
    preferred: tuple[Array, ...]  # for each wearer, where each trial ended: (trials, len(names))
    synthetic: bool = False

    def __post_init__(self) -> None:
        if not self.preferred:
            raise ValueError("The table has no wearers.")
        for rows in self.preferred:
            if rows.shape[1:] != (len(self.names),) or not len(rows) or not np.isfinite(rows).all():
                raise ValueError(f"Every row needs a number for each of {', '.join(self.names)}.")

    @classmethod
    def from_table(cls, names: Sequence[str], wearer: ArrayLike, settings: ArrayLike) -> Self:
        """From a row for each trial: whose it was, and the setting that it ended on."""
        who, rows = np.asarray(wearer), np.asarray(settings, float)
        if len(who) != len(rows):
            raise ValueError("Every row needs a wearer.")
        return cls(tuple(names), tuple(rows[who == one] for one in np.unique(who)))

    def comparisons(self, space: Space, count: int, rng: np.random.Generator) -> Answers:
        """Uniform pairs of `names`, judged by each wearer's fitted Gaussian in turn."""
        own = subset(space, self.names)
        pairs = own.from_unit(rng.random((count, 2, len(self.names))))
        results, wearers = np.zeros(count), len(self.preferred)
        for i, rows in enumerate(self.preferred):
            points = features(own, rows)
            centre, d = points.mean(0), points.shape[1]
            scatter = (points - centre).T @ (points - centre) + d * ASSUMED_SD**2 * np.eye(d)
            # Distances rank as the densities do, which far from the centre would all round to 0.
            offsets = features(own, pairs[i::wearers]) - centre
            distances = (offsets @ np.linalg.inv(scatter) * offsets).sum(-1)
            results[i::wearers] = np.sign(distances[:, 1] - distances[:, 0])
        return Answers.of(pairs, results)


def starter_cohort(
    seed: int = 0, names: tuple[str, str] = ("peak_time", "peak_torque"), wearers: int = 12
) -> Wearers:
    """Made-up ankle-exoskeleton wearers, 24 trials each, for a study that has no data yet."""
    rng = np.random.default_rng(seed)
    favourites = rng.uniform(STARTER_LOW, STARTER_HIGH, (wearers, 2))
    trials = tuple(rng.normal(favourite, STARTER_SD, (24, 2)) for favourite in favourites)
    return Wearers(names, trials, synthetic=True)
