"""What is believed before the first answer: nothing special, or what a cohort taught."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from devices.space import Array, Frozen, Parameter
from optimizer.engine.peak.landscape import FLOAT, RIVAL_CHANCES, Family

RULED_OUT = FLOAT(1e3)  # in log probability; infinity would make a difference undefined


class Cohort(Frozen):
    """A mixture of normals over a participant's traits: favourite, widths and keenness."""

    parameters: tuple[Parameter, ...]  # the scale that it was learned on
    participants: int
    weights: list[float]
    means: list[list[float]]
    sds: list[list[float]]


def scale_of(parameters: tuple[Parameter, ...]) -> list[tuple]:
    return [(p.name, p.low, p.high, p.log, p.choices, p.count > 1) for p in parameters]


class Prior:
    def __init__(self, family: Family, cohort: Mapping[str, Any] | None = None) -> None:
        self.family = family
        self.cohort = known = Cohort.model_validate(cohort) if cohort else None
        if known and scale_of(known.parameters) != scale_of(family.space.parameters):
            raise ValueError("The cohort prior was learned on other parameters or ranges.")
        self.weights = np.array(known.weights if known else [1.0])
        self.means = np.array(known.means if known else np.zeros((1, family.traits)), FLOAT)
        self.sds = np.array(known.sds if known else np.ones((1, family.traits)), FLOAT)
        # A part that says where the favourite is has no higher rival. A stranger's part may.
        self._placed = (self.sds != 1).any(1)
        precisions = self.sds**-2
        self._terms = np.hstack([-0.5 * precisions, self.means * precisions])
        spread = (0.5 * self.means**2 * precisions + np.log(self.sds)).sum(1)
        halved = np.log(2) * len(RIVAL_CHANCES) * self._placed
        self._constants = (np.log(self.weights) - spread + halved).astype(FLOAT)[:, None]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        latent = rng.standard_normal((self.family.size, count), FLOAT)
        part = rng.choice(len(self.weights), count, p=self.weights / self.weights.sum())
        traits = latent[: self.family.traits]
        traits[:] = self.means[part].T + self.sds[part].T * traits
        heights = latent[self.family.rows["rival_height"]]
        heights[:] = np.where(self._placed[part], -np.abs(heights), heights)
        return latent

    def log_density(self, latent: Array) -> Array:
        """Up to a constant."""
        traits, rest = np.split(latent, [self.family.traits])
        parts = self._terms @ np.vstack([traits * traits, traits]) + self._constants
        parts[self._placed] -= RULED_OUT * (latent[self.family.rows["rival_height"]] > 0).any(0)
        top = parts.max(0)
        # The floor keeps exp clear of denormal numbers, which are slow.
        mixture = top + np.log(np.exp(np.maximum(parts - top, -30)).sum(0))
        return mixture - 0.5 * np.einsum("ij,ij->j", rest, rest)
