"""Heel strike and gait phase from the shank's gyro, as in the controller of Lee et al. 2023.

Another detector would shift what "peak time" means, so none of this is a setting.
"""

import math
from collections import deque

from devices.exoboot.boot import PERIOD_MS, RATE_HZ

CUTOFF_HZ = 3
SWING_PEAK_DPS = 100
STRIKE_DELAY_MS = 50
SHORTEST_STRIDE_MS = 600
LONGEST_STRIDE_MS = 2000
LOST_AFTER_MS = 2400


class LowPass:
    """Causal second-order Butterworth at the loop's rate (bilinear transform, direct form II).

    Written out because scipy's per-call overhead is a large share of a tick.
    """

    def __init__(self) -> None:
        k = math.tan(math.pi * CUTOFF_HZ / RATE_HZ)
        scale = 1 + math.sqrt(2) * k + k * k
        self._b = k * k / scale
        self._a1 = 2 * (k * k - 1) / scale
        self._a2 = (1 - math.sqrt(2) * k + k * k) / scale
        self._z1 = self._z2 = 0.0

    def __call__(self, value: float) -> float:
        scaled = self._b * value
        output = scaled + self._z1
        self._z1 = 2 * scaled - self._a1 * output + self._z2
        self._z2 = scaled - self._a2 * output
        return output


class Gait:
    """Follows one leg. `phase` is in % of the stride, or None while it cannot be trusted."""

    def __init__(self) -> None:
        self.phase: float | None = None
        self._filter = LowPass()
        self._rate = self._smooth = 0.0
        self._rising = False
        self._time_ms = self._filtered_ms = 0.0
        self._strike_due_ms = math.inf
        self._strike_ms = -math.inf
        self._strides = deque([math.inf, math.inf], maxlen=2)

    def update(self, elapsed_ms: float, rate_dps: float) -> bool:
        """Take a sample, swing positive. Returns whether the heel strikes now."""
        self._time_ms += elapsed_ms
        self._look_for_swing_peak(elapsed_ms, rate_dps)
        struck = self._time_ms >= self._strike_due_ms
        if struck:
            self._strides.append(self._time_ms - self._strike_ms)
            self._strike_ms, self._strike_due_ms = self._time_ms, math.inf
        since_ms = self._time_ms - self._strike_ms
        steady = (
            min(self._strides) >= SHORTEST_STRIDE_MS and max(self._strides) <= LONGEST_STRIDE_MS
        )
        if steady and since_ms <= LOST_AFTER_MS:
            self.phase = min(100.0, 100 * since_ms / (sum(self._strides) / 2))
        else:
            self.phase = None
        return struck

    def _look_for_swing_peak(self, elapsed_ms: float, rate_dps: float) -> None:
        # The filter steps at its own rate, so that lost packets and slower logs keep its delay.
        while self._filtered_ms + PERIOD_MS <= self._time_ms:
            self._filtered_ms += PERIOD_MS
            behind = (self._time_ms - self._filtered_ms) / elapsed_ms
            smooth = self._filter(rate_dps + behind * (self._rate - rate_dps))
            if self._rising and smooth < self._smooth and self._smooth > SWING_PEAK_DPS:
                self._strike_due_ms = self._filtered_ms + STRIKE_DELAY_MS
            self._rising, self._smooth = smooth >= self._smooth, smooth
        self._rate = rate_dps
