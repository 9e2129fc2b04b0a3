"""An answer together with what its page showed, so that it can never mean another pair."""

from dataclasses import dataclass
from datetime import date
from uuid import UUID

from surveys.design import OVERALL


@dataclass(frozen=True)
class Verdict:
    """The day that is being answered (a) against an earlier one (b)."""

    day: date
    number: int | None  # of the program that the page showed for that earlier day
    answer: str  # a Comparison.Answer
    outcome: str = OVERALL


@dataclass(frozen=True)
class Details:
    """The optional part of a day."""

    verdicts: tuple[Verdict, ...] = ()
    amplitude: float | None = None
    hours: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Submission:
    day: date
    program_set: UUID
    used: int | None  # a program's number; None if they used none
    against_day: date | None = None
    against_number: int | None = None
    answer: str = ""
    details: Details | None = None  # given for a day that is answered already

    @property
    def verdicts(self) -> list[Verdict]:
        further = list(self.details.verdicts) if self.details else []
        if self.used is None or self.against_day is None:
            return further
        return [Verdict(self.against_day, self.against_number, self.answer), *further]
