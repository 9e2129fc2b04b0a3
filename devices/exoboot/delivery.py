"""The options on offer, and the record of what each one really delivered."""

from collections.abc import Mapping

import numpy as np

from devices.exoboot.boot import SIDES, Side
from devices.exoboot.profile import TOE_OFF, Profile
from devices.exoboot.status import Curves, Delivery

PHASES = np.arange(101)

Point = tuple[float, float, float]  # phase in %, then commanded and delivered N·m


class Tally:
    """One leg's complete strides under one option."""

    def __init__(self) -> None:
        self.strides = self.clipped = 0
        self.commanded, self.delivered = np.zeros((2, len(PHASES)))

    def add(self, points: list[Point], clipped: bool) -> None:
        phases, commanded, delivered = zip(*points, strict=True)
        stance = PHASES[: TOE_OFF + 1]
        self.commanded[stance] += np.interp(stance, phases, commanded)
        self.delivered[stance] += np.interp(stance, phases, delivered)
        self.strides += 1
        self.clipped += clipped

    def curves(self) -> Curves:
        count = max(1, self.strides)
        return Curves(
            strides=self.strides,
            clipped_strides=self.clipped,
            commanded_nm=(self.commanded / count).round(3).tolist(),
            delivered_nm=(self.delivered / count).round(3).tolist(),
        )


class Offer:
    def __init__(self, key: str | None, profiles: Mapping[str, Profile]) -> None:
        self.key = key
        self.profiles = dict(profiles)
        self.tallies = {label: {side: Tally() for side in SIDES} for label in profiles}

    def delivery(self, label: str) -> Delivery:
        left, right = self.tallies[label].values()
        both = left.strides + right.strides
        delivered = left.delivered + right.delivered
        return Delivery(
            profile=self.profiles[label],
            strides=min(left.strides, right.strides),
            clipped_share=(left.clipped + right.clipped) / max(1, both),
            delivered_peak_nm=round(delivered.max() / both, 2) if both else None,
            delivered_peak_time=float(delivered.argmax()) if both else None,
        )

    def curves(self) -> dict[str, dict[Side, Curves]]:
        return {
            label: {side: tally.curves() for side, tally in legs.items()}
            for label, legs in self.tallies.items()
        }
