"""A simulated wearer: the shank's rate and the ankle's angle. The motors do not change the gait."""

import math
import random
from enum import Enum, auto

import numpy as np

from devices.exoboot.boot import Side

STRIDE_S = 1.1
STRIDE_SPREAD = 0.015
STANDING_DEG = -10.0  # zero is 45.6° short of the lever's dead point, not standing
DORSIFLEXED_DEG, POINTED_DEG = -45.0, 65.0
SETTLING_DPS = 200  # how fast the ankle goes to a new posture
SWEEP_WAIT_S, SWEEP_DPS = 2.5, 10


class Posture(Enum):
    STAND = auto()
    WALK = auto()
    FLEX = auto()
    SWEEP = auto()


def _cycle(landmarks: dict[float, float]) -> list[float]:
    """A smooth closed curve through landmarks, at every thousandth of a stride."""
    curve = np.interp(np.arange(-50, 1050) / 1000, [*landmarks], [*landmarks.values()], period=1)
    window = np.hanning(101)
    return np.convolve(curve, window / window.sum(), "valid").tolist()


# The shape of level walking: one fast forward swing; foot flat, roll-over, push-off.
SHANK_DPS = _cycle(
    {0: -20, 0.08: -190, 0.25: -45, 0.45: -60, 0.62: -220, 0.72: 100, 0.87: 410, 0.95: 270}
)
ANKLE_DEG = _cycle({0: 0, 0.08: 10, 0.2: 0, 0.48: -12, 0.66: 20, 0.8: -2})


class Wearer:
    def __init__(self, seed: int) -> None:
        self.posture = Posture.STAND
        self.stride_s = STRIDE_S
        self.ankle_deg: dict[Side, float] = {"left": STANDING_DEG, "right": STANDING_DEG}
        self.shank_dps: dict[Side, float] = {"left": 0.0, "right": 0.0}
        self.phase = 0.0  # of the left leg, 0 to 1
        self._random = random.Random(seed)
        self._pace = 1.0
        self._vigour = 0.0  # 0 standing, 1 walking
        self._held_deg = STANDING_DEG
        self._posture_s = 0.0

    def adopt(self, posture: Posture) -> None:
        if posture is not self.posture:
            self.posture, self._posture_s = posture, 0.0

    def step(self, seconds: float) -> None:
        self._posture_s += seconds
        self._vigour = _towards(self._vigour, self.posture is Posture.WALK, seconds / 0.3)
        self._held_deg = _towards(self._held_deg, self._wanted_deg(), SETTLING_DPS * seconds)
        self.phase += seconds * self._pace / self.stride_s
        if self.phase >= 1:
            self.phase -= 1
            self._pace = self._random.gauss(1, STRIDE_SPREAD)
        index = int(1000 * self.phase)
        for side in self.ankle_deg:
            self.shank_dps[side] = self._vigour * SHANK_DPS[index]
            self.ankle_deg[side] = self._held_deg + self._vigour * ANKLE_DEG[index]
            index = (index + 500) % 1000

    def _wanted_deg(self) -> float:
        if self.posture is Posture.SWEEP:
            swept = SWEEP_DPS * max(0.0, self._posture_s - SWEEP_WAIT_S)
            return min(POINTED_DEG, DORSIFLEXED_DEG + swept)
        return DORSIFLEXED_DEG if self.posture is Posture.FLEX else STANDING_DEG


def _towards(value: float, target: float, most: float) -> float:
    return value + math.copysign(min(most, abs(target - value)), target - value)
