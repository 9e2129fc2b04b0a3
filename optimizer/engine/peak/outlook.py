""" "Are we done?": what to recommend, how sure that is, and what more is to be had."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from devices.space import Array, Frozen, Space
from optimizer.engine.peak.model import PARTICLES
from optimizer.engine.peak.search import Search, distinct

LEVEL = 0.9
# On the bound, for tops that are sharper than the model's. Without it, 90% held for 83% of people
# in simulation, and a study that stops on the bound would stop too early.
MARGIN = 1.3
KERNELS, NEIGHBOURS = 150, 12
FEWEST_KEEPERS, MOST_KEEPERS, KEEPER_LOSS = 3, 4, 0.15
KEEPER_GAPS = (0.15, 0.1, 0.05, 0.02)  # shares of a parameter's range: the widest that gives enough

Setting = dict[str, float | str]


class Region(Frozen):
    """The settings where a kernel density of the best setting reaches a threshold."""

    kernels: list[list[float]]  # in unit coordinates
    bandwidths: list[float]  # for each parameter
    scales: list[float]  # for each kernel: a lone one is wide and low, so that it makes no speck
    threshold: float

    @classmethod
    def around(cls, space: Space, bests: Array) -> Self:
        """The region that holds LEVEL of these draws of the best setting."""
        unit = space.to_unit(bests)
        kernels, others = unit[: min(KERNELS, len(unit) // 2)], unit[min(KERNELS, len(unit) // 2) :]
        spread = np.subtract(*np.quantile(unit, [0.84, 0.16], axis=0)) / 2
        bandwidths = np.where(space.categorical, 0.01, np.maximum(0.8 * spread, 0.01))
        gaps = np.sort(cdist(kernels / bandwidths, kernels / bandwidths), 1)[:, NEIGHBOURS]
        scales = np.maximum(gaps / max(np.median(gaps), 1), 1)
        # Draws that made no kernel set the threshold, as the true best made none either.
        return cls(
            kernels=kernels.tolist(),
            bandwidths=bandwidths.tolist(),
            scales=scales.tolist(),
            threshold=np.quantile(_density(others, kernels, bandwidths, scales), 1 - LEVEL),
        )

    def contains(self, space: Space, settings: ArrayLike) -> Array:
        """Which of (..., d) settings are in the region: shape (...)."""
        unit = space.to_unit(settings)
        flat = unit.reshape(-1, unit.shape[-1])
        density = _density(flat, *map(np.array, (self.kernels, self.bandwidths, self.scales)))
        return (density >= self.threshold - 1e-9).reshape(unit.shape[:-1]) & space.allows(settings)


class Outlook(Frozen):
    """Plain data: store `model_dump(mode="json")`, and read it with `model_validate`.

    Gains are shares of the distance from the participant's worst setting to their best.
    """

    recommended: Setting
    region: Region  # holds the best setting with probability LEVEL
    ranges: dict[str, tuple[float, float]]  # each holds its number's best value, likewise
    choices: dict[str, list[str]]  # the same for categorical parameters, likeliest first
    expected_gain: float  # of the best setting over the recommended one
    gain_bound: float  # the gain is at most this, with probability LEVEL
    keep: list[Setting]  # good settings that differ from each other, the recommended one first


def outlook_of(search: Search) -> Outlook:
    rng = search.rng("outlook")
    summits = search.allowed(search.summits[:PARTICLES])
    options = distinct(
        search.best[None], summits, *search.flanks(100, rng), search.anywhere(1000, rng)
    )
    return summarise(search.space, options, search.model.thinned(PARTICLES).draws(options))


def summarise(space: Space, options: Array, draws: Array) -> Outlook:
    """From joint (options, draws) preferences. The first option is the recommended one."""
    highest, lowest = draws.max(0), draws.min(0)
    losses = (highest - draws) / np.maximum(highest - lowest, 1e-9)
    bests = options[draws.argmax(0)]
    ends = np.quantile(bests, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="nearest")
    columns = list(enumerate(space.parameters))
    return Outlook(
        recommended=space.decode(options[0]),
        region=Region.around(space, bests),
        ranges={p.name: tuple(ends[:, i].tolist()) for i, p in columns if not p.choices},
        choices={p.name: _likely(p.choices, bests[:, i]) for i, p in columns if p.choices},
        expected_gain=float(losses[0].mean()),
        gain_bound=min(MARGIN * float(np.quantile(losses[0], LEVEL)), 1),
        keep=[space.decode(setting) for setting in _keepers(space, options, losses.mean(1))],
    )


def _density(unit: Array, kernels: Array, bandwidths: Array, scales: Array) -> Array:
    """With heavy tails, so that it orders distant settings too."""
    distances = cdist(unit / bandwidths, kernels / bandwidths, "sqeuclidean") / scales**2
    d = len(bandwidths)
    return np.log(((1 + distances / 8) ** (-4 - d / 2) / scales**d).mean(1))


def _likely(choices: tuple[str, ...], bests: Array) -> list[str]:
    shares = np.bincount(bests.astype(int), minlength=len(choices)) / len(bests)
    ranked = np.argsort(-shares, kind="stable")
    return [choices[i] for i in ranked[: np.searchsorted(shares[ranked].cumsum(), LEVEL) + 1]]


def _keepers(space: Space, options: Array, losses: Array) -> Array:
    unit = space.to_unit(options)
    for gap in KEEPER_GAPS:
        kept, open_ = [0], losses <= losses[0] + KEEPER_LOSS
        while len(kept) < MOST_KEEPERS:
            open_ &= (np.abs(unit - unit[kept[-1]]) >= np.where(space.categorical, 1e-9, gap)).any(
                1
            )
            if not open_.any():
                break
            kept.append(int(np.where(open_, losses, np.inf).argmin()))
        if len(kept) >= FEWEST_KEEPERS:
            break
    return options[kept]
