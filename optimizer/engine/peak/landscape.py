"""The family of preference landscapes: one main peak, and at times rivals to it.

A particle is one landscape, a column of latent values that are standard normal before anything is
known. Arrays keep particles on their last axis, in float32, where numpy is fastest.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.special import ndtri

from devices.space import Array, Space

FLOAT = np.float32

# Lengths are shares of a parameter's range. A spread of a positive quantity is the SD of its log.
CENTRE_SD = 0.3  # about mid-range: one favourite in ten is at or past an end
WIDTH = 0.2  # times √parameters, as distances in a cube grow
WIDTH_SPREAD, SHARED_WIDTH_SPREAD = 0.45, 0.25
SKEW_SD, SHARED_SKEW_SD = 0.12, 0.2  # one flank is steeper, often on the same side throughout
SHEAR_SD = 0.3  # parameters trade off against each other, which makes ridges
TAIL, TAIL_SPREAD = 2.0, 0.8  # 1 is a Cauchy curve; large is a bell
TOP_SPREAD = 0.2  # from a cusp to a plateau
CHOICE_COST = 1.0  # squared widths per SD by which a choice scores below the best choice
KEENNESS, KEENNESS_SPREAD = 10.0, 0.5  # log-odds of preferring the top to the floor
ROUGHNESS, ROUGHNESS_SPREAD = 0.4, 0.9  # SD of what peaks do not explain, in log-odds
RIVAL_CHANCES = (0.4, 0.15)
RIVAL_HEIGHT_SPREAD, RIVAL_WIDTH_SPREAD = 0.35, 0.3  # about the main peak's, so one may be higher
DRIFT_SD = 0.25  # how far a favourite moves during a study, if it moves
RIVAL_GATES = ndtri(RIVAL_CHANCES).astype(FLOAT)[:, None]


@dataclass(frozen=True)
class Points:
    """Settings as the model sees them."""

    numbers: Array  # (n, d): the numeric parameters that can vary, from -0.5 to 0.5
    choices: Array  # (n, k): 1 for each choice made
    ages: Array  # (n, 1): how long ago, as a share of the study
    own: bool = False  # whether each point is for one particle, rather than for all

    def times(self, features: Array, weights: Array) -> Array:
        """(points, k) by (k, particles): a row for each point, or one row for own points."""
        return np.einsum("nk,kn->n", features, weights)[None] if self.own else features @ weights

    @cached_property
    def inputs(self) -> Array:
        return np.hstack([self.numbers, np.ones_like(self.ages), self.ages])

    @cached_property
    def squares(self) -> Array:
        return np.hstack([self.numbers**2, self.numbers, self.choices, np.ones_like(self.ages)])


class Family:
    """Which latent value means what, for one device."""

    def __init__(self, space: Space) -> None:
        self.space = space
        free = np.array([parameter.count > 1 for parameter in space.parameters])
        self.numeric = np.flatnonzero(free & ~space.categorical)
        self.categorical = np.flatnonzero(free & space.categorical)
        counts = [len(space.parameters[column].choices) for column in self.categorical]
        self.groups = _slices(counts)
        d, k, rivals = len(self.numeric), sum(counts), len(RIVAL_CHANCES)
        sizes = {
            "centre": d, "choice": k, "width": d, "shared_width": 1, "shared_skew": 1,
            "keenness": 1,
            "skew": d, "shear": d * (d - 1) // 2, "tail": 1, "top": 1, "roughness": 1,
            "rival_centre": rivals * d, "rival_choice": rivals * k,
            "rival_gate": rivals, "rival_height": rivals, "rival_width": rivals,
            "drift_gate": 1, "drift": d,
        }  # fmt: skip
        self.rows = dict(zip(sizes, _slices(list(sizes.values())), strict=True))
        self.couples = np.triu_indices(d, 1)
        self.size = sum(sizes.values())
        self.traits = self.rows["keenness"].stop  # the first rows are what a cohort can teach
        # Parts that answers often say little about: each rival, and the drift.
        self.extras = np.zeros((self.size, rivals + 1), FLOAT)
        for name, rows in self.rows.items():
            if name.startswith("rival"):
                self.extras[rows, :-1] = np.repeat(np.eye(rivals), sizes[name] // rivals, 0)
            self.extras[rows, -1] = name.startswith("drift")

    def has_rivals(self, latent: Array) -> Array:
        """Whether each is present: (rivals, particles)."""
        return latent[self.rows["rival_gate"]] < RIVAL_GATES

    def swapped(self, latent: Array, rival: int) -> Array:
        """Nearly the same landscapes, with the main peak and one rival in each other's role.

        Swapping twice changes nothing and volumes are kept, as a Metropolis move needs.
        """
        rows, out = self.rows, latent.copy()
        for name in ("centre", "choice"):
            size = rows[name].stop - rows[name].start
            first = rows[f"rival_{name}"].start + rival * size
            theirs = slice(first, first + size)
            out[rows[name]], out[theirs] = latent[theirs], latent[rows[name]]
        for relative, base, ratio in (
            ("rival_height", "keenness", RIVAL_HEIGHT_SPREAD / KEENNESS_SPREAD),
            ("rival_width", "shared_width", RIVAL_WIDTH_SPREAD / SHARED_WIDTH_SPREAD),
        ):
            own = latent[rows[relative]][rival]
            out[rows[base]] += ratio * own
            out[rows[relative]] -= own
            out[rows[relative]][rival] = -own
        return np.where(self.has_rivals(latent)[rival], out, latent)

    def led_by_main(self, latent: Array) -> Array:
        """In which particles no rival is nearer than the main peak to where most have theirs."""
        centres = latent[self.rows["centre"]]
        rivals = latent[self.rows["rival_centre"]].reshape(len(RIVAL_CHANCES), *centres.shape)
        usual = np.median(centres, 1, keepdims=True)
        nearer = ((rivals - usual) ** 2).sum(1) < ((centres - usual) ** 2).sum(0)
        return ~(nearer & self.has_rivals(latent)).any(0)

    def points(self, settings: Array, ages: Array | None = None) -> Points:
        numbers = self.space.to_unit(settings)[:, self.numeric] - 0.5
        choices = np.zeros((len(settings), self.groups[-1].stop if self.groups else 0), FLOAT)
        for column, group in zip(self.categorical, self.groups, strict=True):
            choices[np.arange(len(settings)), group.start + settings[:, column].astype(int)] = 1
        ages = np.zeros(len(settings)) if ages is None else ages
        return Points(numbers.astype(FLOAT), choices, ages.astype(FLOAT)[:, None])


class Landscapes:
    """The landscapes that a (latent values, particles) array stands for."""

    def __init__(self, family: Family, latent: Array, drift_chance: float) -> None:
        self.family = family
        self._z = z = {name: latent[rows] for name, rows in family.rows.items()}
        d, rivals, count = len(family.numeric), len(RIVAL_CHANCES), latent.shape[1]
        self.centre = CENTRE_SD * z["centre"]
        log_width = WIDTH_SPREAD * z["width"] + SHARED_WIDTH_SPREAD * z["shared_width"]
        self.width = WIDTH * d**0.5 * np.exp(log_width)
        self._skews = np.tanh(SKEW_SD * z["skew"] + SHARED_SKEW_SD * z["shared_skew"])
        self._top = np.exp(TOP_SPREAD * z["top"])
        self._tail = TAIL * np.exp(TAIL_SPREAD * z["tail"])
        self.keenness = KEENNESS * np.exp(KEENNESS_SPREAD * z["keenness"][0])
        self.roughness = ROUGHNESS * np.exp(ROUGHNESS_SPREAD * z["roughness"][0])
        self.drift = DRIFT_SD * z["drift"] * (z["drift_gate"] < ndtri(drift_chance))
        self.rival_centre = CENTRE_SD * z["rival_centre"].reshape(rivals, d, count)
        self.rival_choice = z["rival_choice"].reshape(rivals, len(z["choice"]), count)
        height = np.exp(RIVAL_HEIGHT_SPREAD * z["rival_height"])
        self.rival_height = np.where(family.has_rivals(latent), height, 1e-6)

    def heights(self, points: Points) -> Array:
        """(points, particles): 1 at the top of the main peak, falling towards 0."""
        main = self._main(points)
        return np.maximum(main, self._rivals(points), out=main)

    def summits(self) -> Array:
        """The top of each particle's highest peak, in unit coordinates: (particles, parameters)."""
        family, count = self.family, self.centre.shape[1]
        highest = (
            np.vstack([np.ones(count), self.rival_height]).argmax(0),
            slice(None),
            np.arange(count),
        )
        centres = np.concatenate([self.centre[None], self.rival_centre])[highest]
        scores = np.concatenate([self._z["choice"][None], self.rival_choice])[highest]
        unit = np.full((count, len(family.space.parameters)), 0.5)
        unit[:, family.numeric] += centres
        for column, group in zip(family.categorical, family.groups, strict=True):
            unit[:, column] = (scores[:, group].argmax(1) + 0.5) / (group.stop - group.start)
        return unit

    def _main(self, points: Points) -> Array:
        """(1 + qᵗᵒᵖ / 2·tail)^-tail, where q is the squared distance from the centre in widths."""
        q = np.full((1 if points.own else len(points.inputs), self.centre.shape[1]), 1e-9, FLOAT)
        if self.family.groups:
            q += points.times(points.choices, self._costs(self._z["choice"]))
        lean = np.empty_like(q)
        for axis, skew in zip(self._axes, self._skews, strict=True):
            along = points.times(points.inputs, axis)
            np.abs(along, out=lean)
            lean *= skew
            along += lean
            along *= along
            q += along
        _raise(q, self._top)
        q *= 0.5 / self._tail
        q += 1
        return _raise(q, -self._tail)

    @cached_property
    def _axes(self) -> Array:
        """One product with these shifts, turns and scales an axis for every point and particle."""
        d, count = self.centre.shape
        shear = SHEAR_SD * (2 / max(d, 2)) ** 0.5 * self._z["shear"]
        maps = np.ones((d, d + 2, count), FLOAT)
        axes, (above, below) = maps[:, :d], self.family.couples
        axes[above, below] = axes[below, above] = shear
        axes /= self.width
        maps[:, d] = -np.einsum("ijk,jk->ik", axes, self.centre)
        maps[:, d + 1] = -np.einsum("ijk,jk->ik", axes, self.drift)
        return maps

    def _rivals(self, points: Points) -> Array:
        """height / (1 + q/4)², with the main peak's proportions but no skew or shear."""
        nearest, *others = (points.times(points.squares, terms) for terms in self._rival_terms)
        for other in others:
            np.minimum(nearest, other, out=nearest)
        nearest *= nearest
        return np.reciprocal(nearest, out=nearest)

    @cached_property
    def _rival_terms(self) -> Array:
        scale = np.exp(RIVAL_WIDTH_SPREAD * self._z["rival_width"])[:, None]
        steepness = 0.25 / (self.width * scale) ** 2
        constant = 1 + (steepness * self.rival_centre**2).sum(1, keepdims=True)
        costs = self._costs(self.rival_choice) / 4
        terms = np.concatenate([steepness, -2 * steepness * self.rival_centre, costs, constant], 1)
        return terms / np.sqrt(self.rival_height)[:, None]

    def _costs(self, scores: Array) -> Array:
        """What each choice adds to q: nothing for the best choice of each parameter."""
        costs = np.empty_like(scores)
        for group in self.family.groups:
            own = scores[..., group, :]
            costs[..., group, :] = CHOICE_COST * (own.max(-2, keepdims=True) - own)
        return costs


def _raise(bases: Array, powers: Array) -> Array:
    """In place. Unlike `np.power`, log and exp are vectorised on every processor."""
    np.log(bases, out=bases)
    bases *= powers
    return np.exp(bases, out=bases)


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
