"""The protocol's `tuning` section: how settings are chosen."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from clinic.design import Section
from clinic.models import Protocol


class Tuning(Section):
    # A key of optimizer.engine.methods. It has no default: a running study must keep its method
    # whatever later versions prefer.
    method: str
    hubs: int = Field(default=4, ge=1, le=20)  # for S-UCB's hub-and-spoke calendar
    learn_from_cohort: bool = True
    # Tuning is done once at most this share of the range of preference is likely to be gained.
    stop_below_gain: float | None = Field(default=None, gt=0, lt=1)

    def is_done(self, outlook: Mapping[str, Any] | None) -> bool:
        """Whether a stored outlook meets the study's rule for stopping."""
        goal = self.stop_below_gain
        return bool(goal and outlook and outlook["gain_bound"] <= goal)


def tuning_of(protocol: Protocol) -> Tuning:
    return Tuning.model_validate(protocol.design["tuning"])
