"""Takes one boot through the calibration steps, in order."""

from functools import partial

from devices.exoboot import fitting
from devices.exoboot.activities import Recording
from devices.exoboot.boot import Sample
from devices.exoboot.calibration import Sign
from devices.exoboot.faults import RefusedError
from devices.exoboot.leg import Leg
from devices.exoboot.status import Step


class Guide:
    def __init__(self, leg: Leg) -> None:
        self._leg = leg
        self._gyro_sign: Sign | None = None
        self._directions: fitting.Directions | None = None

    @property
    def next_step(self) -> Step | None:
        if self._leg.calibration:
            return None
        if self._gyro_sign is None:
            return Step.WALK
        return Step.SWEEP if self._directions else Step.FLEX

    def begin(self, step: Step) -> Recording:
        """Any step may be repeated. It discards its own result and all that were built on it."""
        leg = self._leg
        if step is Step.WALK:
            self._gyro_sign = self._directions = None
            recording = Recording(leg, step, 0, self._use_walk)
        elif step is Step.FLEX and self._gyro_sign:
            self._directions = None
            recording = Recording(leg, step, 0, self._use_flex)
        elif self._gyro_sign and self._directions:
            use = partial(self._use_sweep, self._directions, self._gyro_sign)
            recording = Recording(leg, step, self._directions.motor_sign, use)
        else:
            raise RefusedError(f"Calibrate the {leg.side} boot in order: walk, flex, sweep.")
        leg.calibration = leg.zero_ticks = None
        return recording

    def _use_walk(self, samples: list[Sample]) -> None:
        self._gyro_sign = fitting.find_gyro_sign(samples)

    def _use_flex(self, samples: list[Sample]) -> None:
        self._directions = fitting.find_directions(samples)

    def _use_sweep(
        self, directions: fitting.Directions, gyro_sign: Sign, samples: list[Sample]
    ) -> None:
        self._leg.calibration = fitting.fit_sweep(
            samples, device_id=self._leg.device_id, directions=directions, gyro_sign=gyro_sign
        )
