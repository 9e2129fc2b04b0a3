"""From the recordings of the guided steps to a boot's signs, ankle offset and transmission."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from pydantic import ValidationError

from devices.exoboot.boot import GYRO_COUNTS_PER_DPS, TICKS_PER_DEGREE, TICKS_PER_TURN, Sample
from devices.exoboot.calibration import DEAD_POINT_DEG, Calibration, Sign
from devices.exoboot.gait import SWING_PEAK_DPS

SMALLEST_FLEX_DEG = 20
SMALLEST_PAYOUT_TICKS = 2000
SMALLEST_SWEEP_DEG = 70
LARGEST_RESIDUAL_TICKS = 600  # root mean square: about a degree of the ankle
SWING_DOMINANCE = 1.2  # the shank turns faster forwards, in swing, than it ever does backwards


class CalibrationError(ValueError):
    """The recording does not settle the question; the message says what to do."""


class Directions(NamedTuple):
    ankle_sign: Sign
    motor_sign: Sign


def find_directions(flex: Sequence[Sample]) -> Directions:
    """The ankle was pushed into dorsiflexion, which drags belt off the unpowered motor."""
    ankle = _ankle_ticks(flex)
    flexed, paid_out = ankle[-1] - ankle[0], flex[-1].mot_ang - flex[0].mot_ang
    if abs(flexed) < SMALLEST_FLEX_DEG * TICKS_PER_DEGREE:
        raise CalibrationError("The ankle hardly moved. Push the toes all the way up, and hold.")
    if abs(paid_out) < SMALLEST_PAYOUT_TICKS:
        raise CalibrationError("The motor did not turn. Take up the belt's slack, and repeat.")
    return Directions(-1 if flexed > 0 else 1, -1 if paid_out > 0 else 1)


def find_gyro_sign(walk: Sequence[Sample]) -> Sign:
    rates = np.array([sample.gyroz for sample in walk]) / GYRO_COUNTS_PER_DPS
    low, high = np.percentile(rates, [3, 97])
    larger, smaller = max(high, -low), min(high, -low)
    if smaller < SWING_PEAK_DPS / 2 or larger < max(SWING_PEAK_DPS, SWING_DOMINANCE * smaller):
        raise CalibrationError("No clear swing was seen. Walk briskly throughout, and repeat.")
    return 1 if high > -low else -1


def fit_sweep(
    sweep: Sequence[Sample], *, device_id: int, directions: Directions, gyro_sign: Sign
) -> Calibration:
    """Fit motor against ankle angle (fifth order), and put the curve's top at the dead point."""
    ankle = directions.ankle_sign * _ankle_ticks(sweep) / TICKS_PER_DEGREE
    motor = directions.motor_sign * np.array([sample.mot_ang for sample in sweep], float)
    if np.ptp(ankle) < SMALLEST_SWEEP_DEG:
        raise CalibrationError("The sweep was too short. Move the ankle from end to end.")
    curve = Polynomial.fit(ankle, motor, 5)
    if np.sqrt(np.mean((curve(ankle) - motor) ** 2)) > LARGEST_RESIDUAL_TICKS:
        raise CalibrationError("The belt slipped or went slack. Sweep more slowly.")
    angles = np.linspace(ankle.min(), ankle.max(), 2001)
    top = angles[np.argmax(curve(angles))]
    if not angles[0] + 2 < top < angles[-1] - 2:
        raise CalibrationError("The sweep stopped short. Point the toes as far as they will go.")
    zero = top - DEAD_POINT_DEG
    try:
        return Calibration(
            device_id=device_id,
            gyro_sign=gyro_sign,
            ankle_sign=directions.ankle_sign,
            motor_sign=directions.motor_sign,
            ankle_zero_ticks=directions.ankle_sign * zero * TICKS_PER_DEGREE % TICKS_PER_TURN,
            swept_deg=(ankle.min() - zero, ankle.max() - zero),
            motor_fit=tuple(np.polyfit(ankle - zero, motor - curve(zero), 5)),
        )
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise CalibrationError(f"{reason} Repeat the calibration from its first step.") from error


def _ankle_ticks(samples: Sequence[Sample]) -> np.ndarray:
    return np.unwrap(np.array([s.ank_ang for s in samples], float), period=TICKS_PER_TURN)
