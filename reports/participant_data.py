"""What a report needs to know about one participant, whether from a study or a file. No Django."""

from dataclasses import dataclass

import numpy as np

from devices.space import Array, Space
from optimizer.engine.interface import Answers

MONTH = 30  # days, where there are no visits to go by


@dataclass(frozen=True)
class ParticipantData:
    code: str  # printed as it is, so never a name
    space: Space
    answers: Answers  # the tuning answers, oldest first
    days_due: int | None = None  # days on which an answer was asked for
    days_answered: int | None = None
    set_starts: tuple[int, ...] = ()  # the study days on which the device got new programs

    @property
    def share_answered(self) -> float | None:
        if not self.days_due or self.days_answered is None:
            return None
        return self.days_answered / self.days_due

    @property
    def months(self) -> Array | None:
        """For each answer, a number that rises from month to month. None if a day is unknown."""
        days = self.answers.days.max(1)
        if not len(days) or np.isnan(days).any():
            return None
        # New programs have nothing to be compared with until the day after their visit.
        visits = np.searchsorted(self.set_starts, days, side="left")
        by_days = (days - days.min()) // MONTH
        return np.where(visits, by_days.max() + visits, by_days)
