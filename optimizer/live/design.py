"""The protocol's `live` section. The defaults are Lee et al. 2023's, where the paper gives one."""

from typing import Self

from pydantic import Field, model_validator

from clinic.design import Section
from clinic.models import Protocol

EXOBOOT = "exoboot"  # the device's `driver`
EXPERIENCE, EXPERIENCED, NAIVE = "Exoskeleton experience", "Experienced", "Naive"  # in the baseline


class LiveDesign(Section):
    practice: bool = True
    trials: int = Field(default=3, ge=1, le=20)
    choices: int = Field(default=50, ge=1, le=500)
    validation_choices: int = Field(default=10, ge=0, le=100)
    minutes_between_breaks: float = Field(default=10, ge=1, le=240)
    hours_a_sitting: float = Field(default=4, ge=0.1, le=12)  # short breaks included
    hours_a_day: float = Field(default=6, ge=0.1, le=12)
    # Not from the paper.
    strides: int = Field(default=3, ge=1, le=50)  # with each option, after its fade
    break_seconds: int = Field(default=60, ge=0, le=1800)  # a shorter pause is no break
    fewest_choices: int = Field(default=10, ge=1, le=500)  # before tuning may stop early

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hours_a_sitting > self.hours_a_day:
            raise ValueError("A sitting cannot be longer than the limit for the day.")
        return self


def live_of(protocol: Protocol) -> LiveDesign:
    return LiveDesign.model_validate(protocol.design.get("live", {}))
