"""What every tuning method takes and gives. Settings are in device units (see devices.space)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from devices.space import Array

A_WON, TIE, B_WON = 1, 0, -1


@dataclass(frozen=True)
class Answers:
    """One participant's comparisons, oldest first."""

    pairs: Array  # (m, 2, d): setting a, setting b
    results: Array  # (m,): A_WON, TIE or B_WON
    days: Array  # (m, 2): the study day on which each was used; NaN where unknown

    @classmethod
    def of(cls, pairs: ArrayLike, results: ArrayLike, days: ArrayLike | None = None) -> "Answers":
        signs = np.asarray(results, int)
        when = np.full((len(signs), 2), np.nan) if days is None else np.asarray(days, float)
        return cls(np.asarray(pairs, float), signs, when.reshape(-1, 2))

    @classmethod
    def none(cls, dimensions: int) -> "Answers":
        return cls.of(np.empty((0, 2, dimensions)), [])

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, rows: Array | slice) -> "Answers":
        return Answers(self.pairs[rows], self.results[rows], self.days[rows])

    def __add__(self, later: "Answers") -> "Answers":
        return Answers(
            np.concatenate([self.pairs, later.pairs]),
            np.concatenate([self.results, later.results]),
            np.concatenate([self.days, later.days]),
        )

    @property
    def settings(self) -> Array:
        """The distinct settings that were compared: (n, d)."""
        return np.unique(self.pairs.reshape(-1, self.pairs.shape[-1]), axis=0)


@dataclass(frozen=True)
class Batch:
    """What to propose. The defaults ask for one live pair."""

    programs: int = 2  # distinct settings, at most, the pinned ones included
    new: int = 2  # of which untried, at most, once enough have been tried to fill the rest
    turns: int = 2  # uses to order: days, where a setting is kept for one day
    hubs: int = 4  # for hub-and-spoke ordering
    pinned: Sequence[Array] = ()  # settings that must be among them
    tried: Sequence[Array] = ()  # settings that were used, besides those that were compared


@dataclass(frozen=True)
class Proposal:
    settings: Array  # (k, d), distinct and all allowed
    order: list[int]  # for each turn, a row of `settings`; every row has a turn
    reasons: list[str] = field(default_factory=list)  # for each row, one line for the clinician
    scores: list[float] = field(default_factory=list)  # for each row, its predicted preference


class Model(Protocol):
    """One participant's preferences, fitted to their answers."""

    @property
    def noise(self) -> float:
        """The SD of one setting's felt value, on the scale of `predict`."""

    def predict(self, settings: Array) -> tuple[Array, Array]:
        """Mean and SD of the preference for (n, d) settings: each (n,)."""

    def a_wins(self, pairs: Array) -> Array:
        """For (m, 2, d) pairs, the probability that a is preferred, given no tie: (m,)."""


class Tuner(Protocol):
    """Ask and tell, for both loops. The same seed and calls give the same proposals."""

    def ask(self, batch: Batch) -> Proposal:
        """Raises NothingAllowedError where the limits leave too few settings to compare."""

    def tell(self, answers: Answers) -> None:
        """Add answers to those told before."""

    def best(self) -> Array:
        """The allowed setting that it would recommend now: (d,)."""


class FittedTuner(Tuner, Protocol):
    """A tuner that works from a model, as every monthly one does."""

    @property
    def model(self) -> Model: ...
