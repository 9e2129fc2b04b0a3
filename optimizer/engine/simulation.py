"""Simulated participants, whose true preferences are known, and the two loops run on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from devices.space import Array, Space
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers, Batch, Tuner

Shape = Callable[[Array], Array]  # from unit coordinates (..., d) to heights (...)
Landscape = Callable[[np.random.Generator, Array, Array], Shape]  # given a centre and widths


def hill(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    return lambda x: 1 / np.cosh(1.2 * np.linalg.norm((x - centre) / widths, axis=-1))


def cone(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    """A sharp top, with creases along the axes."""
    return lambda x: np.exp(-np.abs((x - centre) / widths).sum(-1) / (1.2 * len(centre) ** 0.5))


def plateau(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    """A wide, flat top with cliffs around it."""
    return lambda x: 1 / (1 + (np.linalg.norm((x - centre) / widths, axis=-1) / 1.3) ** 5)


def ridge(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    """Long, narrow, curved and oblique, as where only the product of two parameters matters."""
    turn = np.linalg.qr(rng.standard_normal((len(centre), len(centre))))[0]
    bend = rng.uniform(-1, 1)

    def shape(x: Array) -> Array:
        z = (x - centre) @ turn
        z[..., -1] += bend * z[..., 0] ** 2 * (len(centre) > 1)
        z /= widths.mean() * np.geomspace(2.2, 0.5, len(centre))
        return 1 / np.sqrt(1 + 2 * (z**2).sum(-1))

    return shape


def edge(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    """More, or less, of half the parameters is always better."""
    pushed = rng.permutation(len(centre)) < len(centre) / 2
    return hill(rng, np.where(pushed, np.where(centre > 0.5, 1.15, -0.15), centre), 1.4 * widths)


def several_peaks(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    centres = [centre, *rng.uniform(0.05, 0.95, (2, len(centre)))]
    hills = [hill(rng, top, 0.7 * widths * rng.lognormal(0, 0.2, len(top))) for top in centres]
    heights = [1, *rng.uniform(0.55, 0.85, 2)]
    return lambda x: np.max([h * shape(x) for h, shape in zip(heights, hills, strict=True)], 0)


def rolling(rng: np.random.Generator, centre: Array, widths: Array) -> Shape:
    """A draw from a Gaussian process, which is what the other methods assume: no peak is given."""
    frequencies = rng.standard_normal((len(centre), 60)) / widths[:, None]
    phases, amplitudes = rng.uniform(0, 2 * np.pi, 60), rng.standard_normal(60)
    return lambda x: np.cos(x @ frequencies + phases) @ amplitudes


LANDSCAPES: dict[str, Landscape] = {
    landscape.__name__: landscape
    for landscape in (hill, cone, plateau, ridge, edge, several_peaks, rolling)
}


class Participant:
    """Utility runs from 0 at their worst allowed setting to 1 at their best."""

    def __init__(
        self,
        space: Space,
        seed: int,
        landscape: Landscape = hill,
        *,
        favourite: ArrayLike | None = None,  # where to centre the landscape; else at random
        noise: float = 0.15,  # SD of a judged difference in utility
        lapses: float = 0.05,  # share of answers given at random
        indifference: float = 0,  # a judged difference smaller than this is a tie
    ) -> None:
        self.space, self.noise, self.lapses, self.indifference = space, noise, lapses, indifference
        rng, self.rng = np.random.default_rng(seed).spawn(2)
        d = len(space.parameters)
        centre = rng.uniform(0.1, 0.9, d)
        centre = centre if favourite is None else space.to_unit(favourite)
        self._shape = landscape(rng, centre, d**0.5 * rng.uniform(0.12, 0.28, d))

        settings = space.candidates(4000, rng)
        heights = self._height(settings)
        self._lowest = heights.min()
        self.favourite = max(
            (self._climb(start, rng) for start in settings[np.argsort(heights)[-4:]]),
            key=lambda top: float(self._height(top)),
        )
        self._span = max(self._height(self.favourite) - self._lowest, 1e-12)

    def utility(self, settings: ArrayLike) -> Array:
        return 1 - (self._height(self.favourite) - self._height(settings)) / self._span

    def prefers(self, a: ArrayLike, b: ArrayLike, bias: float = 0) -> int:
        """A_WON, TIE or B_WON. `bias` favours a, as a good day does."""
        judged = self.utility(a) - self.utility(b) + bias + self.noise * self.rng.standard_normal()
        careless, coin = self.rng.random(2)
        if careless < self.lapses:
            return A_WON if coin < 0.5 else B_WON
        return TIE if abs(judged) < self.indifference else A_WON if judged > 0 else B_WON

    def slide(self, by: Array) -> None:
        """Move their whole landscape, by shares of each range."""
        shape = self._shape
        self._shape = lambda x: shape(x - by)
        self.favourite = self._climb(self.favourite, self.rng)

    def _height(self, settings: ArrayLike) -> Array:
        return self._shape(self.space.to_unit(settings))

    def _climb(self, setting: Array, rng: np.random.Generator) -> Array:
        for radius in np.geomspace(0.2, 0.002, 16):
            steps = radius * rng.standard_normal((200, len(setting)))
            near = self.space.from_unit(self.space.to_unit(setting) + steps)
            near = np.vstack([setting, near[self.space.allows(near)]])
            setting = near[self._height(near).argmax()]
        return setting


@dataclass(frozen=True)
class Round:
    """One live choice, or one month."""

    answers: Answers
    quality: float  # the utility of the recommendation afterwards
    lived: float  # the mean utility of the settings used


def live_rounds(tuner: Tuner, participant: Participant) -> Iterator[Round]:
    while True:
        proposal = tuner.ask(Batch())
        pair = proposal.settings[proposal.order]
        yield _finish(tuner, participant, pair, Answers.of([pair], [participant.prefers(*pair)]))


def monthly_rounds(
    tuner: Tuner, participant: Participant, batch: Batch, compliance: float = 0.85
) -> Iterator[Round]:
    """Each day is compared with the one before. Good and bad days colour both their answers."""
    tried: list[Array] = []
    first_day = 0
    while True:
        proposal = tuner.ask(replace(batch, tried=tuple(tried)))
        tried.extend(proposal.settings)
        calendar = proposal.settings[proposal.order]
        moods = 0.7 * participant.noise * participant.rng.standard_normal(len(calendar))
        today = 1 + np.flatnonzero(participant.rng.random(len(calendar) - 1) < compliance)
        days = np.stack([today, today - 1], 1)
        results = [
            participant.prefers(calendar[a], calendar[b], moods[a] - moods[b]) for a, b in days
        ]
        answers = Answers.of(calendar[days], results, first_day + days)
        yield _finish(tuner, participant, calendar, answers)
        first_day += len(calendar)


def _finish(tuner: Tuner, participant: Participant, used: Array, answers: Answers) -> Round:
    tuner.tell(answers)
    quality = float(participant.utility(tuner.best()))
    return Round(answers, min(quality, 1), float(participant.utility(used).mean()))
