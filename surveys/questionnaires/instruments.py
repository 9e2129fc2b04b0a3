"""What a questionnaire asks and how it is scored. Items are numbered from 1."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from pydantic import Field, model_validator

from clinic.design import Section

MOST_ITEMS = 100
MOST_OPTIONS = 21  # enough for 0 to 100 in fives

Answers = Mapping[int, int | None]  # by item; None where it was skipped


class Option(Section):
    value: int = Field(ge=-1000, le=1000)
    label: str = Field(default="", max_length=200)


class Item(Section):
    text: str = Field(default="", max_length=1000)  # empty where the wording is licensed
    options: tuple[Option, ...] = Field(min_length=2, max_length=MOST_OPTIONS)
    reverse: bool = False
    alert_from: int | None = None  # this answer, or a higher one, alerts a clinician
    stands_alone: bool = False  # the questionnaire's instructions do not apply to it
    topic: str = ""  # names the item in that alert

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.values)) < len(self.values):
            raise ValueError("Two answers to one item have the same value.")
        if self.alert_from is not None and self.alert_from > max(self.values):
            raise ValueError(f"No answer reaches {self.alert_from}, so it would never alert.")
        return self

    @property
    def values(self) -> list[int]:
        return [option.value for option in self.options]

    def label(self, value: int | None) -> str:
        return next((o.label or str(value) for o in self.options if o.value == value), "")

    def points(self, value: int) -> int:
        return min(self.values) + max(self.values) - value if self.reverse else value

    def alerts(self, value: int | None) -> bool:
        return self.alert_from is not None and value is not None and value >= self.alert_from


class Scale(Section):
    """The sum of some items, prorated over those that are missing."""

    name: str = Field(min_length=1, max_length=60)
    items: tuple[int, ...] = Field(min_length=1)
    least_answered: int = Field(ge=1)
    whole: bool = False  # a prorated sum is rounded half up
    bands: tuple[tuple[int, str], ...] = ()  # the lowest score of each, ascending


@dataclass(frozen=True)
class Score:
    scale: str
    value: float | None  # None with too few answers
    low: int
    high: int
    prorated: bool = False
    band: str = ""

    @property
    def percent(self) -> float | None:
        """Its place in the range, from 0 to 100: WHOQOL-BREF's transformed score."""
        return (
            None if self.value is None else 100 * (self.value - self.low) / (self.high - self.low)
        )


class Instrument(Section):
    name: str = Field(min_length=1, max_length=60)
    instructions: str = Field(default="", max_length=2000)
    credit: str = Field(default="", max_length=500)
    items: tuple[Item, ...] = Field(min_length=1, max_length=MOST_ITEMS)
    scales: tuple[Scale, ...] = ()
    most_missing: int | None = None  # any more void every scale

    @model_validator(mode="after")
    def _check(self) -> Self:
        for scale in self.scales:
            if not set(scale.items) <= self.numbered.keys():
                raise ValueError(f"{scale.name} has an item that {self.name} lacks.")
        return self

    @property
    def numbered(self) -> dict[int, Item]:
        return dict(enumerate(self.items, 1))

    @property
    def is_worded(self) -> bool:
        return all(item.text for item in self.items)

    def scores(self, answers: Answers) -> list[Score]:
        missing = sum(answers.get(number) is None for number in self.numbered)
        void = self.most_missing is not None and missing > self.most_missing
        return [self._score(scale, {} if void else answers) for scale in self.scales]

    def alerting(self, answers: Answers) -> list[int]:
        return [
            number for number, item in self.numbered.items() if item.alerts(answers.get(number))
        ]

    def skipped_safety_items(self, answers: Answers) -> list[int]:
        watched = (n for n, item in self.numbered.items() if item.alert_from is not None)
        return [number for number in watched if number in answers and answers[number] is None]

    def _score(self, scale: Scale, answers: Answers) -> Score:
        items = {number: self.items[number - 1] for number in scale.items}
        low, high = (sum(end(item.values) for item in items.values()) for end in (min, max))
        given = {
            n: item.points(v) for n, item in items.items() if (v := answers.get(n)) is not None
        }
        if len(given) < scale.least_answered:
            return Score(scale.name, None, low, high)
        # The share of the answered items' range that was reached. Where all items have the same
        # answers, that is the usual sum × items / answered.
        floor, ceiling = (sum(end(items[n].values) for n in given) for end in (min, max))
        total = low + (high - low) * Fraction(sum(given.values()) - floor, ceiling - floor)
        value = float(math.floor(total + Fraction(1, 2)) if scale.whole else total)
        band = next((name for lowest, name in reversed(scale.bands) if value >= lowest), "")
        return Score(scale.name, value, low, high, len(given) < len(items), band)
