"""What is measured once for each boot, and the transmission that follows from it.

Calibrated angles are positive in plantarflexion; the motor's, when it reels the belt in.
"""

from typing import Literal, Self

from pydantic import model_validator

from devices.exoboot.boot import (
    MAX_CURRENT_MA,
    TICKS_PER_DEGREE,
    TORQUE_CONSTANT,
    turn_difference,
)
from devices.exoboot.record import Record

Sign = Literal[-1, 1]

# Where the lever lines up with the belt and the ratio crosses zero. Being a fact of the boot's
# geometry, it fixes the ankle's offset, so that the taper is the same on both sides.
DEAD_POINT_DEG = 45.6
TAPER_FROM_DEG, TAPER_TO_DEG = 40, 45
SWEEP_FROM_DEG = -25  # a sweep must cover at least this much dorsiflexion
SMALLEST_RATIO = 2.0  # dividing by less would ask for a huge current that gives no torque
DORSIFLEXED_RATIOS = (9, 22)  # public curves for five boots lie between 12 and 19


class Calibration(Record):
    """Plain data: store it by device id, and pass it back in `RigConfig.calibrations`."""

    device_id: int
    gyro_sign: Sign
    ankle_sign: Sign
    motor_sign: Sign
    ankle_zero_ticks: float
    swept_deg: tuple[float, float]
    # Motor ticks with a taut belt against ankle degrees, highest power first.
    motor_fit: tuple[float, float, float, float, float, float]

    @model_validator(mode="after")
    def _check_plausible(self) -> Self:
        low, high = self.swept_deg
        if not (-120 <= low <= SWEEP_FROM_DEG and TAPER_TO_DEG <= high <= 150):
            raise ValueError("The sweep did not cover the ankle's whole range.")
        smallest, largest = DORSIFLEXED_RATIOS
        for angle in range(int(low), TAPER_FROM_DEG + 1):
            floor = smallest if SWEEP_FROM_DEG <= angle <= 0 else 0
            if not floor < self.ratio(angle) < largest:
                raise ValueError(
                    f"A transmission ratio of {self.ratio(angle):.1f} at {angle}° is not an "
                    "ExoBoot's."
                )
        return self

    def ankle_deg(self, ticks: float) -> float:
        return self.ankle_sign * turn_difference(ticks - self.ankle_zero_ticks) / TICKS_PER_DEGREE

    def ratio(self, ankle_deg: float) -> float:
        """Motor turns per ankle turn: the fit's derivative, held level outside the sweep."""
        x = self._within_sweep(ankle_deg)
        a, b, c, d, e, _ = self.motor_fit
        return ((((5 * a * x + 4 * b) * x + 3 * c) * x + 2 * d) * x + e) / TICKS_PER_DEGREE

    def taut_ticks(self, ankle_deg: float) -> float:
        """Where the motor is with a taut belt, up to the offset that zeroing finds."""
        x = self._within_sweep(ankle_deg)
        a, b, c, d, e, f = self.motor_fit
        ticks = ((((a * x + b) * x + c) * x + d) * x + e) * x + f
        if x != ankle_deg:
            ticks += (ankle_deg - x) * self.ratio(x) * TICKS_PER_DEGREE
        return ticks

    def current_for(self, torque_nm: float, ankle_deg: float) -> tuple[int, bool]:
        """The mA that pull with this torque, and whether the taper or the cap cut them."""
        ratio = self.ratio(ankle_deg)
        wanted = 1000 * torque_nm / (max(ratio, SMALLEST_RATIO) * TORQUE_CONSTANT)
        taper = (TAPER_TO_DEG - ankle_deg) / (TAPER_TO_DEG - TAPER_FROM_DEG)
        allowed = min(wanted, MAX_CURRENT_MA) * min(1.0, max(0.0, taper))
        return int(max(0.0, allowed)), allowed < wanted or ratio < SMALLEST_RATIO

    def torque_from(self, current_ma: float, ankle_deg: float) -> float:
        return current_ma / 1000 * TORQUE_CONSTANT * self.ratio(ankle_deg)

    def _within_sweep(self, ankle_deg: float) -> float:
        return min(max(ankle_deg, self.swept_deg[0]), self.swept_deg[1])
